# Each library comes from the system if it is there, and from a download pinned by hash if not.

include(FetchContent)
find_package(Threads REQUIRED)

macro(cupola_require package version repository tag sha256)
  find_package(${package} ${version} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    FetchContent_Declare(${package} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
      URL_HASH SHA256=${sha256})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

cupola_require(fmt 9 fmtlib/fmt 10.2.1
  1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
cupola_require(nlohmann_json 3.10 nlohmann/json v3.11.3
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
if(CUPOLA_BUILD_CLI)
  cupola_require(CLI11 2.1 CLIUtils/CLI11 v2.4.2
    f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
endif()
if(CUPOLA_BUILD_TESTS)
  set(INSTALL_GTEST OFF)
  cupola_require(GTest 1.12 google/googletest v1.14.0
    8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
endif()

# A wheel cannot count on the system's libfmt, and clang mangles some of its names unlike g++.
add_library(cupola_fmt INTERFACE)
if(SKBUILD OR CMAKE_CXX_COMPILER_ID MATCHES Clang)
  target_link_libraries(cupola_fmt INTERFACE fmt::fmt-header-only)
else()
  target_link_libraries(cupola_fmt INTERFACE fmt::fmt)
endif()

find_path(CUPOLA_XXHASH_INCLUDE_DIR xxhash.h PATHS ${PROJECT_SOURCE_DIR}/.deps/include)
if(NOT CUPOLA_XXHASH_INCLUDE_DIR)
  FetchContent_Declare(xxhash URL https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.2.tar.gz
    URL_HASH SHA256=baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4)
  FetchContent_MakeAvailable(xxhash)
  set(CUPOLA_XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR} CACHE PATH "" FORCE)
endif()

# nvcc compresses what a fatbin holds.
add_library(cupola_compression INTERFACE)
foreach(name zstd lz4)
  find_path(CUPOLA_${name}_INCLUDE_DIR ${name}.h PATHS ${PROJECT_SOURCE_DIR}/.deps/include REQUIRED)
  find_library(CUPOLA_${name}_LIBRARY NAMES ${name} lib${name}.so.1 REQUIRED)
  target_include_directories(cupola_compression SYSTEM INTERFACE ${CUPOLA_${name}_INCLUDE_DIR})
  target_link_libraries(cupola_compression INTERFACE ${CUPOLA_${name}_LIBRARY})
endforeach()

# NVIDIA's headers, from a toolkit or from its wheels. Nothing links against CUDA.
find_package(Python 3.10 QUIET COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(*(p + '/nvidia/cu13' for p in sys.path if p), sep=';', end='')"
    OUTPUT_VARIABLE wheel_roots)
endif()

function(cupola_is_cuda_13 result folder)
  file(STRINGS ${folder}/cuda.h version REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]")
  if(NOT version OR NOT EXISTS ${folder}/nvrtc.h OR NOT EXISTS ${folder}/nvJitLink.h)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

set(CUPOLA_CUDA_ROOTS ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda ${wheel_roots}
    $ENV{CONDA_PREFIX}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
if(SKBUILD)  # The versions that pyproject.toml asks for, whatever the machine has.
  list(PREPEND CUPOLA_CUDA_ROOTS ${wheel_roots})
endif()
foreach(root IN LISTS CUPOLA_CUDA_ROOTS ITEMS /usr)
  set(usable TRUE)
  if(NOT CUPOLA_CUDA_INCLUDE_DIR AND EXISTS ${root}/include/cuda.h)
    cupola_is_cuda_13(usable ${root}/include)
    if(usable)
      set(CUPOLA_CUDA_INCLUDE_DIR ${root}/include CACHE PATH "Folder of cuda.h and nvrtc.h")
    endif()
  endif()
endforeach()
if(NOT CUPOLA_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "The CUDA 13 headers were not found. Set CUDA_HOME to a toolkit, or run "
    "`pip install 'cuda-toolkit[cudart,crt,nvrtc,nvjitlink,nvml,nvtx]==13.0.*'`.")
endif()
set(cuda_headers ${CUPOLA_CUDA_INCLUDE_DIR})
if(SKBUILD)
  cupola_link_steadily(cuda_headers)
endif()
add_library(cupola_cuda_headers INTERFACE)
target_include_directories(cupola_cuda_headers SYSTEM INTERFACE ${cuda_headers})
