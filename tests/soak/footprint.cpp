#include "footprint.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>

#include <cuda.h>
#include <cupola/memory/device_memory_resource.hpp>

#include "control.h"

namespace cupola::soak {

std::int64_t heap_in_use() {
  if (void* sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes")) {
    return reinterpret_cast<std::size_t (*)()>(sanitized)();
  }
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::map<std::string, std::int64_t> held_in_driver(Device device) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto pool_attribute =
      reinterpret_cast<decltype(&cuMemPoolGetAttribute)>(dlsym(driver, "cuMemPoolGetAttribute"));
  std::map<std::string, std::int64_t> held;
  if (pool_attribute(DeviceMemoryResource{device}.handle(), CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                     &held["pool memory"]) != CUDA_SUCCESS) {
    throw std::runtime_error("the driver does not say how much of its pool is in use");
  }
  if (void* count = dlsym(driver, "cupolaSimLiveObjects")) {
    for (const char* kind :
         {"allocation", "stream", "event", "library", "graph", "executable", "user_object"}) {
      held[kind] = reinterpret_cast<decltype(&cupolaSimLiveObjects)>(count)(kind);
    }
  }
  return held;
}

}  // namespace cupola::soak
