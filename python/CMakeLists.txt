find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
if(SKBUILD)
  cmake_path(GET nanobind_ROOT PARENT_PATH nanobind_package)
  cupola_link_steadily(nanobind_package)
  set(nanobind_DIR ${nanobind_package}/cmake)
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

# The build tree gets an importable package: the extension, beside links to the sources.
set(package ${PROJECT_BINARY_DIR}/python/cupola)
file(MAKE_DIRECTORY ${package} ${CMAKE_CURRENT_BINARY_DIR}/raw)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cupola cupola/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cupola/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
# nanobind takes each of these only where the interpreter suits it.
set(abi STABLE_ABI)
if(Python_VERSION VERSION_GREATER_EQUAL 3.14)
  list(APPEND abi FREE_THREADED)
endif()
nanobind_add_module(_core ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN cupola ${sources})
cupola_warnings(_core)
target_include_directories(_core PRIVATE src)
target_link_libraries(_core PRIVATE cupola)
target_compile_options(_core PRIVATE -fno-plt)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

# Making the stubs imports the module, which a plain Python cannot do under a sanitizer.
if(NOT CUPOLA_SANITIZE)
  # nanobind takes a name that ends in an underscore, such as `else_`, for private.
  nanobind_add_stub(_raw_core_stub MODULE cupola._core OUTPUT raw/_core.pyi INCLUDE_PRIVATE
    PYTHON_PATH ${PROJECT_BINARY_DIR}/python PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt
    DEPENDS _core)
  nanobind_add_stub(_raw_system_stub MODULE cupola._system OUTPUT raw/_system.pyi INCLUDE_PRIVATE
    PYTHON_PATH ${PROJECT_BINARY_DIR}/python DEPENDS _core)
  add_custom_command(OUTPUT ${package}/_core.pyi ${package}/_system.pyi
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/tidy_stub.py ${package} raw/_core.pyi raw/_system.pyi
    DEPENDS _raw_core_stub _raw_system_stub raw/_core.pyi raw/_system.pyi tidy_stub.py)
  add_custom_target(_core_stub ALL DEPENDS ${package}/_core.pyi ${package}/_system.pyi)
endif()

# What pip would write, so that pytest finds the plugin in the build tree too.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pytest_cupola ${PROJECT_BINARY_DIR}/python/pytest_cupola SYMBOLIC)
set(metadata ${PROJECT_BINARY_DIR}/python/cupola.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: cupola\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[pytest11]\ncupola = pytest_cupola\n")

if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  install(FILES ${package}/_core.pyi ${package}/_system.pyi DESTINATION .)
endif()
