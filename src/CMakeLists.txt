file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /workers/program/)
add_library(cupola SHARED ${sources})
add_library(cupola::cupola ALIAS cupola)
cupola_warnings(cupola)

target_compile_features(cupola PUBLIC cxx_std_20)
target_include_directories(cupola
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(cupola SYSTEM PRIVATE ${CUPOLA_NVML_INCLUDE_DIR} ${CUPOLA_XXHASH_INCLUDE_DIR})
target_link_libraries(cupola PRIVATE cupola_cuda_headers cupola_fmt nlohmann_json::nlohmann_json
  cupola_compression Threads::Threads ${CMAKE_DL_LIBS})
include(${PROJECT_SOURCE_DIR}/cmake/StandIns.cmake)

# A demangler whose output can be bounded is only in the static part of g++'s library. Named after
# the shared part, that supplies nothing else.
include(CheckLibraryExists)
check_library_exists(supc++ __gcclibcxx_demangle_callback "" CUPOLA_HAS_DEMANGLE_CALLBACK)
if(CUPOLA_HAS_DEMANGLE_CALLBACK)
  target_compile_definitions(cupola PRIVATE CUPOLA_HAS_DEMANGLE_CALLBACK)
  target_link_libraries(cupola PRIVATE stdc++ supc++)
endif()

if(CUPOLA_BOOST_INCLUDE_DIR)
  target_include_directories(cupola SYSTEM PRIVATE ${CUPOLA_BOOST_INCLUDE_DIR})
  set_property(SOURCE system/monitoring/metrics_server.cpp APPEND PROPERTY COMPILE_DEFINITIONS CUPOLA_HAS_BOOST)
endif()

# The last places where the compiler is sought. A wheel is built against one that will be gone.
if(NOT SKBUILD)
  cmake_path(GET CUPOLA_CUDA_INCLUDE_DIR PARENT_PATH build_toolkit)
  set(build_wheels ${Python_SITEARCH})
endif()
set_property(SOURCE api/toolkit.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  CUPOLA_BUILD_TOOLKIT="${build_toolkit}" CUPOLA_BUILD_WHEELS="${build_wheels}")
target_compile_definitions(cupola PRIVATE CUPOLA_VERSION="${PROJECT_VERSION}")

target_compile_options(cupola PRIVATE -fno-semantic-interposition -fno-plt)
target_link_options(cupola PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-Bsymbolic-functions
  # Its threads and exit handlers cannot be unloaded.
  LINKER:-z,nodelete)
set_target_properties(cupola PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT SKBUILD)  # A wheel cannot hold the symbolic links.
  # Before 1.0, a minor release may change the ABI.
  set_target_properties(cupola PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

# The library finds its worker beside itself. The worker's own mmap has to be exported.
add_executable(cupola_compile_worker code/workers/program/main.cpp)
cupola_warnings(cupola_compile_worker)
target_include_directories(cupola_compile_worker PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cupola_compile_worker PRIVATE cupola)
set_target_properties(cupola_compile_worker PROPERTIES OUTPUT_NAME cupola-compile-worker ENABLE_EXPORTS ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN)
install(TARGETS cupola_compile_worker DESTINATION lib)

install(TARGETS cupola EXPORT cupola DESTINATION lib)
if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(cupolaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
  install(EXPORT cupola NAMESPACE cupola:: FILE cupolaConfig.cmake DESTINATION lib/cmake/cupola)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cupolaConfigVersion.cmake DESTINATION lib/cmake/cupola)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
endif()

# Asio has fences, which g++ warns that ThreadSanitizer does not follow.
if(CUPOLA_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE system/monitoring/metrics_server.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-tsan)
endif()
