file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(cupola_sim_driver SHARED ${sources})
cupola_warnings(cupola_sim_driver)
target_link_libraries(cupola_sim_driver PRIVATE
  cupola_sim_ptx cupola_sim_machine cupola_cuda_headers cupola_fmt Threads::Threads ${CMAKE_DL_LIBS})
# With this, cuda.h declares every version of every function under its exported name.
target_compile_definitions(cupola_sim_driver PRIVATE __CUDA_API_VERSION_INTERNAL)

# Its threads outlive any dlclose, and another libcuda in the process must not capture its calls.
target_link_options(cupola_sim_driver PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-Bsymbolic)
set_target_properties(cupola_sim_driver PROPERTIES
  PREFIX "" OUTPUT_NAME libcuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUPOLA_SIM_FOLDER}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS cupola_sim_driver LIBRARY DESTINATION ${CUPOLA_SIM_FOLDER})

cupola_list_exports(driver_exports.def "cu" "CUDAAPI" "__CUDA_API" cuda.h cudaGL.h cudaEGL.h cudaVDPAU.h
  EXTRA cuProfilerInitialize)
target_include_directories(cupola_sim_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(core/unsimulated.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
