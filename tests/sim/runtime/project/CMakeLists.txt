cmake_minimum_required(VERSION 3.24)
project(ordinary LANGUAGES CXX CUDA)
add_executable(ordinary main.cu scale.cu)
set_target_properties(ordinary PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_STANDARD 17)
