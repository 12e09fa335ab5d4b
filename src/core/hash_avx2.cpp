// On x86-64 this file is compiled with AVX2, which hashes twice as fast. It must use no inline
// function that other files use too, since the linker might keep this copy for all of them.

#ifdef __x86_64__

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cupola::detail {

XXH128_hash_t xxh3_with_avx2(const char* bytes, size_t size) noexcept {
  return XXH3_128bits(bytes, size);
}

}  // namespace cupola::detail

#endif
