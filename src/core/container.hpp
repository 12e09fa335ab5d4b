#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/bytes.hpp"
#include "core/descriptor.hpp"

/// The envelope of everything Cupola stores; docs/formats.md has its layout.
namespace cupola::detail {

struct ContainerFormat {
  /// Four characters.
  std::string_view tag;
  /// As in "not a Cupola code file".
  std::string_view name;
  /// The version that is written, and the newest that can be read.
  std::uint32_t version;
  std::uint64_t largest_payload;
};

/// A writer with room for the header. Add the payload's fields, then seal it.
ByteWriter begin_container(std::size_t expected_size = 0);
std::string seal_container(const ContainerFormat& format, ByteWriter writer);

/// Whether `bytes` start as any container does, or as one of `format`.
bool is_container(std::string_view bytes);
bool is_container(std::string_view bytes, const ContainerFormat& format);

/// Checks everything and returns a reader of the payload. `what` names the bytes in errors.
ByteReader open_container(const ContainerFormat& format, std::string_view bytes,
                          std::string_view what);

/// Reads a file for `open_container`, checking its header before the rest is touched.
std::string read_container(const ContainerFormat& format, const Descriptor& file,
                           std::string_view what);

}  // namespace cupola::detail
