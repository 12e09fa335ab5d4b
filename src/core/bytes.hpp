#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/failure.hpp"

namespace cupola::detail {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

/// Builds the fields of a stored format.
class ByteWriter {
 public:
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void put(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put_count(std::size_t count) { put<std::uint64_t>(count); }
  void put_text(std::string_view text) {
    put_count(text.size());
    bytes += text;
  }

  std::string bytes;
};

/// Reads them back from bytes that cannot be trusted. Throws `FormatError`.
class ByteReader {
 public:
  /// `what` names the bytes in errors.
  ByteReader(std::string_view bytes, std::string_view what, std::uint32_t version = 1)
      : rest_(bytes), what_(what), version_(version) {}

  /// Of the format in which they were written.
  std::uint32_t version() const { return version_; }
  std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse("a field runs past its end");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
    requires(std::is_trivially_copyable_v<T> && !std::is_enum_v<T> && !std::is_same_v<T, bool>)
  T get() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  bool get_flag() { return get<std::uint8_t>() != 0; }

  template <class Enum>
  Enum get_enum(Enum last) {
    const auto value = get<std::underlying_type_t<Enum>>();
    if (value > static_cast<decltype(value)>(last)) refuse("a field has an unknown value");
    return static_cast<Enum>(value);
  }

  /// A number of items, checked against what is left so that it is safe to reserve.
  std::size_t get_count(std::size_t least_bytes_each) {
    const auto count = get<std::uint64_t>();
    if (count > rest_.size() / least_bytes_each) refuse("a count exceeds what it holds");
    return count;
  }

  std::string_view get_text() { return take(get<std::uint64_t>()); }

  void expect_end() const {
    if (!rest_.empty()) refuse("bytes follow its last field");
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail<FormatError>("{} is damaged: {}", what_, cause);
  }

 private:
  std::string_view rest_;
  std::string_view what_;
  std::uint32_t version_;
};

}  // namespace cupola::detail
