#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/bytes.hpp"
#include "core/descriptor.hpp"
#include "core/hash.hpp"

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

constexpr std::size_t kContainerHeaderSize = 40;

/// Makes the header for a payload that is too large to be held whole.
class ContainerSealer {
 public:
  ContainerSealer(const ContainerFormat& format, std::uint64_t payload_size);
  void add(std::string_view piece) { hasher_.add(piece); }
  std::string header() const;

 private:
  std::string header_;
  Hasher hasher_;
};

/// Whether `bytes` start as any container does, or as one of `format`.
bool is_container(std::string_view bytes);
bool is_container(std::string_view bytes, const ContainerFormat& format);

/// Checks everything and returns a reader of the payload. `what` names the bytes in errors.
ByteReader open_container(const ContainerFormat& format, std::string_view bytes,
                          std::string_view what);

/// Reads a file for `open_container`, checking its header before the rest is touched.
std::string read_container(const ContainerFormat& format, const Descriptor& file,
                           std::string_view what);

/// The same for a container that other bytes follow.
std::string read_leading_container(const ContainerFormat& format, const Descriptor& file,
                                   std::string_view what);
void require_declared_size(std::uint64_t declared, std::uint64_t actual, std::string_view what);

/// A file's bytes for `open_container`. They are mapped, unless it is a pipe.
class MappedContainer {
 public:
  MappedContainer(const ContainerFormat& format, const std::filesystem::path& path);
  MappedContainer(const MappedContainer&) = delete;
  ~MappedContainer();

  std::string_view bytes() const { return mapped_.empty() ? read_ : mapped_; }

 private:
  std::string_view mapped_;
  std::string read_;
};

}  // namespace cupola::detail
