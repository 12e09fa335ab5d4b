# The standard headers that Cupola offers NVRTC, which has none. They lie in a folder beside the library.

set(folder ${PROJECT_BINARY_DIR}/lib/cupola-headers)
file(GLOB stand_ins CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/code/stand_ins/*)
file(MAKE_DIRECTORY ${folder})
foreach(header IN LISTS stand_ins)
  configure_file(${header} ${folder} COPYONLY)
  file(MD5 ${header} digest)
  string(MD5 all_digests "${all_digests}${digest}")
endforeach()
# Cached code depends on them.
set_property(SOURCE api/toolkit.cpp APPEND PROPERTY COMPILE_DEFINITIONS CUPOLA_STAND_INS_DIGEST="${all_digests}")

# Each C header declares its names both at global scope and in std, so one file serves both spellings.
foreach(name assert float inttypes limits math stddef stdint stdio stdlib string time)
  file(CONFIGURE OUTPUT ${folder}/${name}.h CONTENT "#include <c${name}>\n")
endforeach()
file(CONFIGURE OUTPUT ${folder}/stdbool.h CONTENT "")

install(DIRECTORY ${folder} DESTINATION lib)
