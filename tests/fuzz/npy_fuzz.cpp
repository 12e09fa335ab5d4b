// Any .npy file either gives an array of the size that its shape says, or is refused.

#include <cstdlib>

#include <cupola/array/npy.hpp>
#include <cupola/core/error.hpp>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const cupola::NpyArray array = cupola::parse_npy({reinterpret_cast<const char*>(data), size});
    size_t bytes = size_of(array.dtype);
    for (const size_t extent : array.shape) bytes *= extent;
    if (bytes != array.data.size()) std::abort();
  } catch (const cupola::FormatError&) {
    return 0;
  }
  return 0;
}
