# The scenario reader stands alone so that it can be fuzzed.
add_library(cupola_sim_scenario STATIC scenario.cpp)
target_include_directories(cupola_sim_scenario SYSTEM PUBLIC ${CUPOLA_NVML_INCLUDE_DIR})
target_compile_definitions(cupola_sim_scenario PUBLIC NVML_NO_UNVERSIONED_FUNC_DEFS)
target_link_libraries(cupola_sim_scenario
  PUBLIC cupola_sim_machine cupola_fmt PRIVATE nlohmann_json::nlohmann_json)

add_library(cupola_sim_nvml SHARED
  board.cpp clocks.cpp events.cpp fields.cpp gpm.cpp inventory.cpp memory.cpp state.cpp system.cpp)
target_link_libraries(cupola_sim_nvml PRIVATE cupola_sim_scenario Threads::Threads)
target_link_options(cupola_sim_nvml PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-Bsymbolic)
set_target_properties(cupola_sim_nvml PROPERTIES
  PREFIX "" OUTPUT_NAME libnvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CUPOLA_SIM_FOLDER}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS cupola_sim_nvml LIBRARY DESTINATION ${CUPOLA_SIM_FOLDER})

foreach(target cupola_sim_scenario cupola_sim_nvml)
  cupola_warnings(${target})
  # Nothing here is hot, and the JSON reader takes long to optimise.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Og>)
endforeach()
