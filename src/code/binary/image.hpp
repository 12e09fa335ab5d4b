#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/failure.hpp"

namespace cupola::detail {

/// Bounds-checked access, by offset, to a file of compiled code. Throws `FormatError`.
struct Image {
  std::string_view span(std::uint64_t offset, std::uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      fail<FormatError>("{} is truncated or damaged: it refers past its {} bytes", what,
                        bytes.size());
    }
    return bytes.substr(offset, size);
  }

  template <class T>
  std::vector<T> table(std::uint64_t offset, std::uint64_t count) const {
    const std::string_view entries = span(offset, count * sizeof(T));
    std::vector<T> result(count);
    entries.copy(reinterpret_cast<char*>(result.data()), entries.size());
    return result;
  }

  template <class T>
  T at(std::uint64_t offset) const {
    T value;
    span(offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view bytes;
  std::string_view what;
};

}  // namespace cupola::detail
