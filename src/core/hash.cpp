#include "core/hash.hpp"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cupola::detail {

namespace {

Digest canonical_digest(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return std::bit_cast<Digest>(canonical);
}

}  // namespace

Digest digest_of(std::string_view bytes) noexcept {
  return canonical_digest(XXH3_128bits(bytes.data(), bytes.size()));
}

struct Hasher::State {
  XXH3_state_t native;
};

Hasher::Hasher() : state_(std::make_shared<State>()) { XXH3_128bits_reset(&state_->native); }

void Hasher::add(std::string_view piece) noexcept {
  XXH3_128bits_update(&state_->native, piece.data(), piece.size());
}

Digest Hasher::digest() const noexcept {
  return canonical_digest(XXH3_128bits_digest(&state_->native));
}

std::string to_hex(const Digest& digest) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * digest.size());
  for (const std::uint8_t byte : digest) {
    text += kDigits[byte >> 4];
    text += kDigits[byte & 15];
  }
  return text;
}

}  // namespace cupola::detail
