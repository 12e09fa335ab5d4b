#include "code/binary/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include "code/binary/image.hpp"
#include "code/code_state.hpp"

namespace cupola::detail {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t payload_size;
};

struct EntryHeader {
  static constexpr std::uint16_t kPtx = 1;
  static constexpr std::uint16_t kElf = 2;
  static constexpr std::uint64_t kLz4 = 0x2000;
  static constexpr std::uint64_t kZstd = 0x8000;

  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t packed_size;
  std::uint32_t unread[5];
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t unpacked_size;
};
static_assert(sizeof(EntryHeader) == 64);

std::string unpacked(const EntryHeader& entry, const Image& stored) {
  const std::string_view packed = stored.span(0, entry.packed_size);
  // Not filled, so that a false size costs no memory.
  const auto room = std::make_unique_for_overwrite<char[]>(entry.unpacked_size);
  const std::size_t size =
      entry.flags & EntryHeader::kZstd
          ? ZSTD_decompress(room.get(), entry.unpacked_size, packed.data(), packed.size())
          : LZ4_decompress_safe(packed.data(), room.get(), static_cast<int>(packed.size()),
                                static_cast<int>(entry.unpacked_size));
  if (size > entry.unpacked_size)
    fail<FormatError>("{} is damaged: it does not unpack", stored.what);
  return {room.get(), size};
}

}  // namespace

std::string_view fatbin_payload(std::string_view fatbin, std::string_view what) {
  const Image image{fatbin, what};
  const auto header = image.at<FatbinHeader>(0);
  return image.span(header.header_size, header.payload_size);
}

std::vector<FatbinEntry> fatbin_entries(std::string_view fatbin, std::string_view what) {
  const Image payload{fatbin_payload(fatbin, what), what};
  std::vector<FatbinEntry> entries;
  std::uint64_t room = kLargestCode;
  for (std::uint64_t at = 0; at < payload.bytes.size();) {
    const auto entry = payload.at<EntryHeader>(at);
    if (entry.header_size < sizeof entry) fail<FormatError>("{} has a damaged entry", what);
    const Image stored{payload.span(at + entry.header_size, entry.padded_size), what};
    at += entry.header_size + entry.padded_size;
    if (entry.kind != EntryHeader::kPtx && entry.kind != EntryHeader::kElf) continue;

    const bool is_packed = (entry.flags & (EntryHeader::kLz4 | EntryHeader::kZstd)) != 0;
    if (is_packed && entry.unpacked_size > room) {
      fail<FormatError>("{} unpacks to more than the limit of {} bytes", what, kLargestCode);
    }
    if (is_packed) room -= entry.unpacked_size;
    entries.push_back({entry.kind == EntryHeader::kPtx ? CodeType::Ptx : CodeType::Cubin,
                       is_packed ? unpacked(entry, stored) : std::string{stored.bytes}});
  }
  return entries;
}

}  // namespace cupola::detail
