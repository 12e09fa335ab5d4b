#pragma once

#include <functional>
#include <span>
#include <vector>

#include <cupola/memory/fixed_memory_resource.hpp>

#include "core/descriptor.hpp"
#include "core/hash.hpp"

/// Gigabytes between a file and the device. They go in pieces with a checksum each, so that many
/// threads can read, check and upload at once, in little host memory.
namespace cupola::detail {

constexpr std::size_t kPieceBytes = std::size_t{4} << 20;

std::size_t count_pieces(std::span<const AddressRange> ranges);

/// The ranges' contents, one after the other. Returns each piece's digest.
std::vector<Digest> download_pieces(Device device, std::span<const AddressRange> ranges,
                                    const std::function<void(std::string_view)>& write);

/// The reverse, from `offset` in the file. Throws `FormatError` if a piece is damaged.
void upload_pieces(Device device, std::span<const AddressRange> ranges,
                   std::span<const Digest> digests, const Descriptor& file, std::uint64_t offset,
                   std::string_view what);

}  // namespace cupola::detail
