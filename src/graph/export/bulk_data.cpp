#include "graph/export/bulk_data.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "core/failure.hpp"
#include "core/machine.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {
namespace {

constexpr std::size_t kMostUploaders = 16;
/// Pinning a thread's memory takes about as long as reading this many pieces.
constexpr std::size_t kPiecesPerUploader = 12;

/// Parts of the ranges that follow each other in the file.
struct Piece {
  std::vector<AddressRange> parts;
  std::size_t size = 0;
};

std::vector<Piece> pieces_of(std::span<const AddressRange> ranges) {
  std::vector<Piece> pieces;
  for (auto [address, size] : ranges) {
    while (size > 0) {
      if (pieces.empty() || pieces.back().size == kPieceBytes) pieces.emplace_back();
      const std::size_t part = std::min(size, kPieceBytes - pieces.back().size);
      pieces.back().parts.push_back({address, part});
      pieces.back().size += part;
      address += part;
      size -= part;
    }
  }
  return pieces;
}

Buffer pinned_room(std::size_t size, const Stream& stream) {
  return std::make_shared<LegacyPinnedMemoryResource>()->allocate(size, stream);
}

void read_exactly(const Descriptor& file, char* into, std::size_t size, std::uint64_t offset,
                  std::string_view what) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(file.number(), into + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) fail<FormatError>("{} is truncated", what);
    if (count < 0 && errno != EINTR) fail_with_errno("read", what);
    done += std::max<ssize_t>(count, 0);
  }
}

}  // namespace

std::size_t count_pieces(std::span<const AddressRange> ranges) {
  std::size_t bytes = 0;
  for (const AddressRange& range : ranges) bytes += range.size;
  return (bytes + kPieceBytes - 1) / kPieceBytes;
}

std::vector<Digest> download_pieces(Device device, std::span<const AddressRange> ranges,
                                    const std::function<void(std::string_view)>& write) {
  const Stream stream{device};
  const Buffer room = pinned_room(kPieceBytes, stream);
  std::vector<Digest> digests;
  for (const Piece& piece : pieces_of(ranges)) {
    std::uintptr_t to = room.handle();
    for (const auto [address, size] : piece.parts)
      driver().cuMemcpyAsync(std::exchange(to, to + size), address, size, state_of(stream).handle);
    stream.sync();
    const std::string_view bytes{reinterpret_cast<const char*>(room.handle()), piece.size};
    digests.push_back(digest_of(bytes));
    write(bytes);
  }
  return digests;
}

void upload_pieces(Device device, std::span<const AddressRange> ranges,
                   std::span<const Digest> digests, const Descriptor& file, std::uint64_t offset,
                   std::string_view what) {
  const std::vector<Piece> pieces = pieces_of(ranges);
  const std::size_t threads = std::min(
      {pieces.size() / kPiecesPerUploader + 1, kMostUploaders, std::size_t{usable_processors()}});
  const Buffer room = pinned_room(threads * kPieceBytes, Stream{device});
  std::atomic<std::size_t> next{0};
  const auto upload = [&](std::size_t thread) {
    const Stream stream{device};
    const ContextScope scope{*primary_context(device.id())};
    auto* bytes = reinterpret_cast<char*>(room.handle()) + thread * kPieceBytes;
    for (std::size_t i = 0; (i = next++) < pieces.size();) {
      read_exactly(file, bytes, pieces[i].size, offset + i * kPieceBytes, what);
      auto from = reinterpret_cast<std::uintptr_t>(bytes);
      for (const auto [address, size] : pieces[i].parts)
        scope.cuda.cuMemcpyAsync(address, std::exchange(from, from + size), size,
                                 state_of(stream).handle);
      const bool is_whole = digest_of({bytes, pieces[i].size}) == digests[i];  // During the copy.
      scope.cuda.cuStreamSynchronize(state_of(stream).handle);
      if (is_whole) continue;
      next = pieces.size();
      fail<FormatError>("{} is damaged: the checksum of its data does not match", what);
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < threads)
    others.push_back(std::async(std::launch::async, upload, others.size() + 1));
  upload(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace cupola::detail
