#include "core/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

namespace cupola::detail {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

/// The layout of a real floating-point type.
struct FloatFormat {
  explicit FloatFormat(DType type)
      : width(8 * static_cast<int>(size_of(type))),
        mantissa_bits(width - 1 - info_of(type).exponent_bits),
        bias((1 << (info_of(type).exponent_bits - 1)) - 1),
        has_infinity(type != DType::Float8E4M3) {}

  std::uint64_t sign() const { return std::uint64_t{1} << (width - 1); }
  std::uint64_t nan() const { return sign() - 1; }
  /// The first magnitude that is no finite number.
  std::uint64_t limit() const {
    return has_infinity ? nan() >> mantissa_bits << mantissa_bits : nan();
  }

  int width;
  int mantissa_bits;
  int bias;
  bool has_infinity;
};

// E8M0 is a bare exponent, with no sign and no zero.
constexpr int kE8M0Bias = 127;
constexpr std::uint64_t kE8M0Nan = 0xFF;

long double decode_float(std::uint64_t bits, DType type) {
  if (type == DType::Float64) return std::bit_cast<double>(bits);
  if (type == DType::Float8E8M0) {
    return bits == kE8M0Nan ? NAN : std::ldexp(1.0L, static_cast<int>(bits) - kE8M0Bias);
  }
  const FloatFormat format{type};
  const std::uint64_t magnitude = bits & format.nan();
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const std::uint64_t mantissa = magnitude - (std::uint64_t(exponent - 1) << format.mantissa_bits);
  const long double value = magnitude < format.limit()
                                ? std::ldexp(static_cast<long double>(mantissa),
                                             exponent - format.bias - format.mantissa_bits)
                            : magnitude == format.limit() && format.has_infinity ? INFINITY
                                                                                 : NAN;
  return (bits & format.sign()) != 0 ? -value : value;
}

/// Rounds to the nearest, ties to even. Empty if the value is beyond the type's range.
std::optional<std::uint64_t> encode_float(long double value, DType type) {
  if (type == DType::Float8E8M0) {
    if (std::isnan(value)) return kE8M0Nan;
    const long double exponent = std::nearbyint(std::log2(value));
    if (!(std::abs(exponent) <= kE8M0Bias)) return std::nullopt;
    return static_cast<std::uint64_t>(exponent + kE8M0Bias);
  }
  const FloatFormat format{type};
  const std::uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return sign | format.limit() | (1ULL << (format.mantissa_bits - 1));
  if (std::isinf(value))
    return format.has_infinity ? std::optional{sign | format.limit()} : std::nullopt;
  if (value == 0) return sign;

  // Subnormals share the smallest exponent, and a mantissa that rounds up carries into the next.
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const long double mantissa =
      std::rint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
  const std::uint64_t magnitude =
      (std::uint64_t(exponent + format.bias - 1) << format.mantissa_bits) +
      static_cast<std::uint64_t>(mantissa);
  return magnitude < format.limit() ? std::optional{sign | magnitude} : std::nullopt;
}

Stored store_float(long double value, DType type, void* destination) {
  const std::optional<std::uint64_t> bits = encode_float(value, type);
  if (!bits) return Stored::OutOfRange;
  std::memcpy(destination, &*bits, size_of(type));
  return std::isnan(value) || decode_float(*bits, type) == value ? Stored::Exactly
                                                                 : Stored::Rounded;
}

Stored store_integer(long double value, DType type, void* destination) {
  if (std::trunc(value) != value) return Stored::NotAtAll;
  const bool is_signed = is_signed_integer(type);
  const int digits = type == DType::Bool ? 1 : 8 * static_cast<int>(size_of(type)) - is_signed;
  const long double limit = std::ldexp(1.0L, digits);
  if (value >= limit || value < (is_signed ? -limit : 0)) return Stored::OutOfRange;
  const std::uint64_t bits = value < 0
                                 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value))
                                 : static_cast<std::uint64_t>(value);
  std::memcpy(destination, &bits, size_of(type));
  return Stored::Exactly;
}

}  // namespace

Number load_number(DType type, const void* source) {
  if (is_complex(type)) {
    const DType part = component_of(type);
    return {load_number(part, source).real,
            load_number(part, static_cast<const char*>(source) + size_of(part)).real};
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, source, size_of(type));
  if (is_floating(type)) return {decode_float(bits, type)};
  if (!is_signed_integer(type)) return {static_cast<long double>(bits)};
  const std::size_t unused = 64 - 8 * size_of(type);
  return {static_cast<long double>(static_cast<std::int64_t>(bits << unused) >> unused)};
}

Stored store_number(Number number, DType type, void* destination) {
  if (is_complex(type)) {
    const DType part = component_of(type);
    return std::max(
        store_float(number.real, part, destination),
        store_float(number.imaginary, part, static_cast<char*>(destination) + size_of(part)));
  }
  if (number.imaginary != 0) return Stored::NotAtAll;
  return (is_floating(type) ? store_float : store_integer)(number.real, type, destination);
}

}  // namespace cupola::detail
