# The PTX interpreter. Its public headers are ptx/module.hpp and ptx/launch.hpp.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(cupola_sim_ptx STATIC ${sources})
target_include_directories(cupola_sim_ptx PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(cupola_sim_ptx PRIVATE cupola_compression cupola_fmt Threads::Threads)
# Each PTX instruction rounds once, so the host must not fuse what the kernel keeps apart.
target_compile_options(cupola_sim_ptx PRIVATE -ffp-contract=off -fno-math-errno)
# At -O2, g++ leaves most loops over the lanes of a warp unvectorized.
target_compile_options(cupola_sim_ptx PRIVATE -ftree-vectorize)
# Outside loops it joins fields that were just stored one by one, and that load stalls the processor.
target_compile_options(cupola_sim_ptx PRIVATE -fno-tree-slp-vectorize)
set_target_properties(cupola_sim_ptx PROPERTIES CXX_VISIBILITY_PRESET hidden)
cupola_warnings(cupola_sim_ptx)

# ThreadSanitizer does not model the fences that PTX's memory orders need, and g++ warns of it.
if(CUPOLA_SANITIZE STREQUAL "thread")
  target_compile_options(cupola_sim_ptx PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
