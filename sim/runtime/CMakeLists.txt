# The CUDA runtime, over the public API of the simulated driver.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cupola_sim_runtime SHARED ${sources})
cupola_warnings(cupola_sim_runtime)
target_link_libraries(cupola_sim_runtime PRIVATE cupola_sim_driver cupola_cuda_headers Threads::Threads)
target_include_directories(cupola_sim_runtime PRIVATE ${PROJECT_SOURCE_DIR}/sim ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(cupola_sim_runtime PRIVATE CUDA_ENABLE_DEPRECATED)
target_link_options(cupola_sim_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-Bsymbolic)
set_target_properties(cupola_sim_runtime PROPERTIES
  PREFIX "" OUTPUT_NAME libcudart SUFFIX .so.13 INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUPOLA_SIM_FOLDER}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_source_files_properties(unsimulated.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

cupola_list_exports(runtime_exports.def "cuda" "CUDARTAPI" "__CUDART_API"
  cuda_runtime_api.h cuda_gl_interop.h cuda_egl_interop.h cuda_vdpau_interop.h
  EXTRA __cudaGetProcAddress __cudaRegisterHostVar __cudaRegisterUnifiedTable
  PER_THREAD runtime_per_thread.def)
file(STRINGS ${CUPOLA_CUDA_INCLUDE_DIR}/driver_types.h errors REGEX "^ +cuda(Success|Error[A-Za-z0-9]+) += ")
list(TRANSFORM errors REPLACE "^ +([A-Za-z0-9]+).*" "X(\\1)\n")
string(JOIN "" errors ${errors})
file(CONFIGURE OUTPUT runtime_errors.def CONTENT "${errors}")

# The loader runs this apart from the program, so it does without the C library and the sanitizers.
add_library(cupola_sim_keep_ptx MODULE keep_ptx/keep_ptx.cpp)
cupola_warnings(cupola_sim_keep_ptx)
target_compile_options(cupola_sim_keep_ptx PRIVATE
  -O2 -fno-sanitize=all -fno-builtin -fno-exceptions -fno-stack-protector -U_FORTIFY_SOURCE)
target_link_options(cupola_sim_keep_ptx PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)  # There, atomics would call into the C library.
  target_compile_options(cupola_sim_keep_ptx PRIVATE -mno-outline-atomics)
endif()
set_target_properties(cupola_sim_keep_ptx PROPERTIES
  PREFIX "" OUTPUT_NAME keep-ptx LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUPOLA_SIM_FOLDER})
install(TARGETS cupola_sim_runtime cupola_sim_keep_ptx LIBRARY DESTINATION ${CUPOLA_SIM_FOLDER})
