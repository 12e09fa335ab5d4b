# A user's project, which takes Cupola from its source if told where that is, and else as installed.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(CUPOLA_SOURCE)
  add_subdirectory(${CUPOLA_SOURCE} cupola)
else()
  find_package(cupola 0.2 REQUIRED)
endif()

add_executable(saxpy saxpy.cpp)
target_link_libraries(saxpy PRIVATE cupola::cupola)
