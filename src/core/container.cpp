#include "core/container.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstddef>

namespace cupola::detail {
namespace {

// The high bit and the line feed expose a transfer in text mode.
constexpr std::string_view kContainerMagic{"\x89\x43UPOLA\n", 8};

struct ContainerHeader {
  char magic[8];
  Digest checksum;  // Of everything that follows it.
  char tag[4];
  std::uint32_t version;
  std::uint64_t payload_size;
};
static_assert(sizeof(ContainerHeader) == kContainerHeaderSize);
constexpr std::size_t kChecksummedFrom = offsetof(ContainerHeader, tag);

ContainerHeader checked_header(const ContainerFormat& format, std::string_view bytes,
                               std::string_view what) {
  if (bytes.empty()) fail<FormatError>("{} is empty", what);
  if (!kContainerMagic.starts_with(bytes.substr(0, kContainerMagic.size()))) {
    fail<FormatError>("{} is not a Cupola {}", what, format.name);
  }
  ContainerHeader header{};
  if (bytes.size() < sizeof header) fail<FormatError>("{} is truncated in its header", what);
  std::memcpy(&header, bytes.data(), sizeof header);
  if (!is_container(bytes, format)) {
    fail<FormatError>("{} is not a Cupola {}, but another kind of Cupola file", what, format.name);
  }
  if (header.version > format.version) {
    fail<FormatError>("{} has format version {}, newer than this Cupola reads ({}): upgrade Cupola",
                      what, header.version, format.version);
  }
  if (header.payload_size > format.largest_payload) {
    fail<FormatError>("{} declares {} bytes, over the limit of {} for a {}", what,
                      header.payload_size, format.largest_payload, format.name);
  }
  return header;
}

void check_size(const ContainerHeader& header, std::uint64_t actual, std::string_view what) {
  require_declared_size(sizeof header + header.payload_size, actual, what);
}

/// Without its checksum.
ContainerHeader new_header(const ContainerFormat& format, std::uint64_t payload_size) {
  if (payload_size > format.largest_payload) {
    fail<ValueError>("{} bytes are over the limit of {} for a {}", payload_size,
                     format.largest_payload, format.name);
  }
  ContainerHeader header{.version = format.version, .payload_size = payload_size};
  kContainerMagic.copy(header.magic, sizeof header.magic);
  format.tag.copy(header.tag, sizeof header.tag);
  return header;
}

}  // namespace

void require_declared_size(std::uint64_t declared, std::uint64_t actual, std::string_view what) {
  if (actual < declared) {
    fail<FormatError>("{} is truncated: it has {} of its {} bytes", what, actual, declared);
  }
  if (actual > declared) {
    fail<FormatError>("{} is damaged: it is longer than the {} bytes it declares", what, declared);
  }
}

ByteWriter begin_container(std::size_t expected_size) {
  ByteWriter writer;
  writer.bytes.reserve(sizeof(ContainerHeader) + expected_size);
  writer.put(ContainerHeader{});
  return writer;
}

std::string seal_container(const ContainerFormat& format, ByteWriter writer) {
  std::string& bytes = writer.bytes;
  ContainerHeader header = new_header(format, bytes.size() - sizeof header);
  std::memcpy(bytes.data(), &header, sizeof header);
  header.checksum = digest_of(std::string_view{bytes}.substr(kChecksummedFrom));
  std::memcpy(bytes.data(), &header, sizeof header);
  return std::move(bytes);
}

ContainerSealer::ContainerSealer(const ContainerFormat& format, std::uint64_t payload_size) {
  const ContainerHeader header = new_header(format, payload_size);
  header_.assign(reinterpret_cast<const char*>(&header), sizeof header);
  add(std::string_view{header_}.substr(kChecksummedFrom));
}

std::string ContainerSealer::header() const {
  std::string header = header_;
  std::memcpy(&header[offsetof(ContainerHeader, checksum)], hasher_.digest().data(),
              sizeof(Digest));
  return header;
}

bool is_container(std::string_view bytes) { return bytes.starts_with(kContainerMagic); }

bool is_container(std::string_view bytes, const ContainerFormat& format) {
  return is_container(bytes) && bytes.size() >= sizeof(ContainerHeader) &&
         bytes.substr(offsetof(ContainerHeader, tag)).starts_with(format.tag);
}

ByteReader open_container(const ContainerFormat& format, std::string_view bytes,
                          std::string_view what) {
  const ContainerHeader header = checked_header(format, bytes, what);
  check_size(header, bytes.size(), what);
  if (digest_of(bytes.substr(kChecksummedFrom)) != header.checksum) {
    fail<FormatError>("{} is damaged: its checksum does not match", what);
  }
  return {bytes.substr(sizeof header), what, header.version};
}

std::string read_container(const ContainerFormat& format, const Descriptor& file,
                           std::string_view what) {
  constexpr std::size_t kFirstRead = 1 << 16;
  const auto size = file.size();

  std::string bytes;
  file.read_into(bytes, size ? std::min(*size, kFirstRead) : sizeof(ContainerHeader));
  const ContainerHeader header = checked_header(format, bytes, what);
  if (size) {
    check_size(header, *size, what);
    bytes.reserve(*size);
  }
  file.read_into(bytes, sizeof header + header.payload_size - bytes.size() + (size ? 0 : 1));
  return bytes;
}

std::string read_leading_container(const ContainerFormat& format, const Descriptor& file,
                                   std::string_view what) {
  std::string bytes;
  file.read_into(bytes, sizeof(ContainerHeader));
  const std::uint64_t payload_size = checked_header(format, bytes, what).payload_size;
  bytes.reserve(std::min<std::size_t>(bytes.size() + payload_size, file.size().value_or(0)));
  file.read_into(bytes, payload_size);
  return bytes;
}

MappedContainer::MappedContainer(const ContainerFormat& format, const std::filesystem::path& path) {
  const auto file = Descriptor::open(path, O_RDONLY);
  const std::size_t size = file.size().value_or(0);
  if (size == 0) {
    read_ = read_container(format, file, path.native());
    return;
  }
  std::string header;
  file.read_into(header, sizeof(ContainerHeader));
  check_size(checked_header(format, header, path.native()), size, path.native());
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail_with_errno("map", path.native());
  mapped_ = {static_cast<const char*>(start), size};
}

MappedContainer::~MappedContainer() {
  if (!mapped_.empty()) ::munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

}  // namespace cupola::detail
