#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace cupola::detail {

/// XXH3's 128 bits, high byte first. It guards against accidents, not against an adversary.
using Digest = std::array<std::uint8_t, 16>;

Digest digest_of(std::string_view bytes) noexcept;
std::string to_hex(const Digest& digest);

/// The same for bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void add(std::string_view piece) noexcept;
  Digest digest() const noexcept;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace cupola::detail
