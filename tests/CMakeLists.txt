file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
# The library does not export what reads the control groups.
add_executable(cupola_tests ${sources} ${PROJECT_SOURCE_DIR}/src/core/machine.cpp)
cupola_warnings(cupola_tests)
target_compile_options(cupola_tests PRIVATE -O0)
target_include_directories(cupola_tests PRIVATE cpp ${PROJECT_SOURCE_DIR}/sim ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(cupola_tests PRIVATE CUPOLA_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(cupola_tests PRIVATE
  cupola cupola_cuda_headers GTest::gmock GTest::gtest_main Threads::Threads ${CMAKE_DL_LIBS})
foreach(part cupola_cli cupola_compile_worker cupola_sim_driver cupola_sim_keep_ptx cupola_sim_nvml)
  if(TARGET ${part})
    add_dependencies(cupola_tests ${part})
  endif()
endforeach()
# One process for all: starting a real driver takes longer than most tests do.
add_test(NAME cupola_tests COMMAND cupola_tests --gtest_brief=1)

add_subdirectory(fuzz)
add_subdirectory(soak)
