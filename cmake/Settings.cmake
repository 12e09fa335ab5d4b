# Compiler settings and the output layout, which is the same in the build tree and once installed.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A folder of its own, so that no loader finds the simulator by accident.
set(CUPOLA_SIM_FOLDER lib/cupola-sim)

find_program(CUPOLA_CCACHE ccache)
if(CUPOLA_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CUPOLA_CCACHE})
endif()

# pip puts what a build needs in a folder of a new name each time, which would defeat ccache. This
# points `variable` at a link to its folder instead.
function(cupola_link_steadily variable)
  file(CREATE_LINK ${${variable}} ${PROJECT_BINARY_DIR}/${variable} SYMBOLIC)
  set(${variable} ${PROJECT_BINARY_DIR}/${variable} PARENT_SCOPE)
endfunction()

if(CUPOLA_SANITIZE)
  # -O1 takes much longer to compile, and hides reads of temporaries whose life has ended.
  add_compile_options(-fsanitize=${CUPOLA_SANITIZE} -fno-sanitize-recover=all -g1 -Og)
  add_compile_definitions(XXH_NO_INLINE_HINTS=1)  # g++ cannot inline as xxHash demands at -Og.
  add_link_options(-fsanitize=${CUPOLA_SANITIZE})
endif()

# Warnings for Cupola's own targets; dependencies built from source keep theirs.
function(cupola_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers
    # g++ 12 and 13 report these inside std::string and std::optional on correct code.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
    # And this for any function that takes a temporary and returns a reference.
    $<$<AND:$<CXX_COMPILER_ID:GNU>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,13>>:-Wno-dangling-reference>
    $<$<BOOL:${CUPOLA_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()
