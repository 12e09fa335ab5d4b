#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace cupola {

/// The identity of a GPU, the same to CUDA and to NVML whatever their indices are.
struct Uuid {
  std::array<std::uint8_t, 16> bytes{};

  /// Takes 32 hex digits in either case, with or without hyphens and a `GPU-` or `MIG-` prefix.
  static Uuid parse(std::string_view text);

  /// Whether `text`, spelled in any of those ways, is this UUID or the start of it.
  bool starts_with(std::string_view text) const;

  /// Lower case, with hyphens and no prefix.
  std::string str() const;

  friend auto operator<=>(const Uuid&, const Uuid&) = default;
};

}  // namespace cupola
