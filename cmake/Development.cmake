# What makes one edit rebuild in seconds. Only headers that never change are precompiled.

set(standard_headers algorithm array atomic chrono condition_variable filesystem functional map memory mutex
    optional span string thread unordered_map variant vector)
list(TRANSFORM standard_headers REPLACE "(.+)" "<\\1>")

function(cupola_precompile target)
  if(TARGET ${target})
    target_precompile_headers(${target} PRIVATE ${ARGN} ${standard_headers})
    find_program(CUPOLA_MOLD mold)
    if(CUPOLA_MOLD)
      target_link_options(${target} PRIVATE -fuse-ld=mold)
    endif()
  endif()
endfunction()

cupola_precompile(cupola <fmt/format.h>)
cupola_precompile(cupola_sim_driver <fmt/format.h>)
cupola_precompile(cupola_cli <fmt/format.h> <nlohmann/json.hpp>)
cupola_precompile(cupola_tests <gmock/gmock.h>)
cupola_precompile(_core <nanobind/nanobind.h>)

# The tests run real kernels on the interpreter, which is too slow without this.
if(TARGET cupola_sim_ptx)
  target_compile_options(cupola_sim_ptx PRIVATE -O1)
endif()
