# nvml.h ships apart from the other CUDA headers, so it may lie under another root than they do.

file(GLOB own_wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13)
foreach(root IN LISTS CUPOLA_CUDA_ROOTS own_wheels ITEMS /usr)
  if(NOT CUPOLA_NVML_HEADER AND EXISTS ${root}/include/nvml.h)
    file(STRINGS ${root}/include/nvml.h is_version_13 REGEX "^#define NVML_API_VERSION +13")
    if(is_version_13)
      set(CUPOLA_NVML_HEADER ${root}/include/nvml.h CACHE FILEPATH "NVIDIA's nvml.h")
    endif()
  endif()
endforeach()
if(NOT CUPOLA_NVML_HEADER)
  message(FATAL_ERROR "nvml.h of CUDA 13 was not found. Set CUDA_HOME to a full toolkit, or run "
    "`pip install 'nvidia-nvml-dev==13.0.*'`.")
endif()

# A folder of its own, lest the header's neighbours shadow those of the chosen toolkit.
set(CUPOLA_NVML_INCLUDE_DIR ${PROJECT_BINARY_DIR}/nvml)
configure_file(${CUPOLA_NVML_HEADER} ${CUPOLA_NVML_INCLUDE_DIR}/nvml.h COPYONLY)

file(READ ${CUPOLA_NVML_HEADER} header)
string(REGEX MATCHALL "#define NVML_FI_[A-Z0-9_]+" field_ids "${header}")
list(TRANSFORM field_ids REPLACE "#define NVML_FI_(.*)" "X(\\1)")
list(REMOVE_ITEM field_ids "X(MAX)")
list(JOIN field_ids "\n" field_ids)
file(CONFIGURE OUTPUT ${CUPOLA_NVML_INCLUDE_DIR}/nvml_field_ids.def CONTENT "${field_ids}\n")

# Boost.Beast serves the metrics. Only its headers are used, so nothing is needed at run time.
# Offline and without it, everything else is still built.
find_path(CUPOLA_BOOST_INCLUDE_DIR boost/beast/http/read.hpp PATHS ${PROJECT_SOURCE_DIR}/.deps/include)
if(NOT CUPOLA_BOOST_INCLUDE_DIR)
  set(archive ${PROJECT_BINARY_DIR}/boost.tar.bz2)
  file(DOWNLOAD https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.bz2 ${archive}
    INACTIVITY_TIMEOUT 10 STATUS download)
  if(download MATCHES "^0;")
    FetchContent_Declare(boost_headers URL ${archive}
      URL_HASH SHA256=71feeed900fbccca04a3b4f2f84a7c217186f28a940ed8b7ed4725986baf99fa)
    FetchContent_MakeAvailable(boost_headers)
    set(CUPOLA_BOOST_INCLUDE_DIR ${boost_headers_SOURCE_DIR} CACHE PATH "" FORCE)
  else()
    message(WARNING "Boost's headers were not found, so `cupola metrics --listen` is left out.")
  endif()
endif()
