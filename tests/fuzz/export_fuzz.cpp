// Any exported file is either refused, or loaded on the simulator. It is never run.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include <cupola/cupola.hpp>

#include "reseal.hpp"

// Leaking at exit is on purpose.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = [] {
    setenv("CUPOLA_SIM_MEMORY", "64M", 1);
    cupola::simulator::enable();
    cupola::Device{0}.set_current();
    return memfd_create("export", 0);
  }();
  // The seed's saved memory follows its index, outside the checksum.
  constexpr size_t kSavedBytes = 16;
  const std::string given{reinterpret_cast<const char*>(data), size};
  const size_t index_size = size - std::min(size, kSavedBytes);
  const std::string bytes =
      cupola::fuzz::resealed(given.substr(0, index_size)) + given.substr(index_size);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), size, 0) != ssize_t(size)) std::abort();

  try {
    for (const auto& entry : cupola::load_graphs("/proc/self/fd/" + std::to_string(file))) {
      entry.second.to_dot();
      entry.second.instantiate();
    }
  } catch (const cupola::Error&) {
    return 0;
  }
  return 0;
}
