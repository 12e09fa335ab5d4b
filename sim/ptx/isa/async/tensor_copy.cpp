// Bulk copies of a tile between a tensor and shared memory, which hardware calls TMA.

#include <algorithm>
#include <cstring>

#include "ptx/check/checks.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/async/copy.hpp"
#include "ptx/isa/opcodes.hpp"
#include "ptx/tensor_map.hpp"

namespace cupola::sim::ptx {
namespace {

enum TensorSource : uint8_t { kSharedTile, kMap, kTold, kRanks, kFirstCoordinate };

/// One lane's box of a tensor.
class Tile {
 public:
  Tile(Warp& warp, const Instruction& instruction, unsigned lane) {
    const std::vector<Operand>& sources = warp.list(instruction).sources;
    const uint64_t address = warp.source(sources[kMap])[lane];
    read_bytes(reinterpret_cast<std::byte*>(&map_),
               Accessor{warp, Space::kGeneric, Access::kRead, 16}.range(lane, address, sizeof map_),
               sizeof map_);
    const auto is_step = [](unsigned step) { return step != 0; };
    if (map_.magic != TensorMap::kMagic || map_.rank != sources.size() - kFirstCoordinate ||
        map_.element_bytes - 1U > 7 || !std::ranges::all_of(map_.steps, is_step)) {
      throw Trap{Fault::Kind::kIllegalInstruction, lane,
                 "this is not a tensor map of that rank from cuTensorMapEncodeTiled", address};
    }
    shared = warp.source(sources[kSharedTile])[lane];
    if (shared % 128 != 0) {
      throw Trap{Fault::Kind::kMisalignedAddress, lane,
                 "a tile in shared memory must be aligned to 128 bytes", shared};
    }
    size = map_.element_bytes;
    for (size_t axis = 0; axis < map_.rank; ++axis) {
      corner_[axis] = static_cast<int32_t>(warp.source(sources[kFirstCoordinate + axis])[lane]);
      size = std::min<uint64_t>(size * count_along(axis), UINT32_MAX);
    }
    Accessor{warp, Space::kShared, Access::kRead, 16}.range(lane, shared, size);
  }

  /// Calls `visit(offset, address)` for each element: its place in the tile, and in the tensor, or
  /// 0 if it lies outside.
  void for_each(const auto& visit) const {
    for (uint64_t index = 0; index * element_bytes() < size; ++index) {
      uint64_t address = map_.address;
      bool is_inside = true;
      uint64_t rest = index;
      for (size_t axis = 0; axis < map_.rank; ++axis) {
        const uint64_t position = corner_[axis] + rest % count_along(axis) * map_.steps[axis];
        rest /= count_along(axis);
        is_inside &= position < map_.extents[axis];
        address += position * (axis == 0 ? element_bytes() : map_.strides[axis - 1]);
      }
      const uint64_t offset =
          swizzled(shared + index * element_bytes(), map_.swizzle_bytes) - shared;
      if (offset <= size - element_bytes()) visit(offset, is_inside ? address : 0);
    }
  }

  unsigned element_bytes() const { return map_.element_bytes; }
  const uint64_t& fill() const { return map_.fill; }

  uint64_t shared = 0;
  uint64_t size = 0;

 private:
  uint64_t count_along(size_t axis) const {
    return (map_.box[axis] + map_.steps[axis] - 1) / map_.steps[axis];
  }

  TensorMap map_;
  std::array<int64_t, 5> corner_{};
};

void load_tile(Warp& warp, const Instruction& instruction) {
  const std::vector<Operand>& sources = warp.list(instruction).sources;
  for (const unsigned lane : Lanes{warp.active()}) {
    const Tile tile{warp, instruction, lane};
    const unsigned size = tile.element_bytes();
    Accessor global{warp, Space::kGlobal, Access::kRead, 1};
    std::vector<std::byte> bytes(tile.size);
    tile.for_each([&](uint64_t offset, uint64_t address) {
      const auto* fill = reinterpret_cast<const std::byte*>(&tile.fill());
      read_bytes(&bytes[offset], address != 0 ? global.range(lane, address, size) : fill, size);
    });
    deliver(warp, lane, tile.shared, std::move(bytes), warp.source(sources[kTold])[lane],
            warp.source(sources[kRanks])[lane]);
  }
}

void store_tile(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const Tile tile{warp, instruction, lane};
    const std::byte* from = Accessor{warp, Space::kShared, Access::kRead, 16}.at(lane, tile.shared);
    warp.async().bulk_copies.add(lane, [&warp, lane, tile, from] {
      const unsigned size = tile.element_bytes();
      Accessor global{warp, Space::kGlobal, Access::kWrite, 1};
      tile.for_each([&](uint64_t offset, uint64_t address) {
        if (address == 0) return;
        std::byte* to = global.range(lane, address, size);
        note_written(global.region(), to, size);
        write_bytes(to, from + offset, size);
      });
    });
  }
}

}  // namespace

void decode_tensor_copy(Decoder& decoder) {
  const size_t rank = 1 + decoder.require_any({"1d", "2d", "3d", "4d", "5d"});
  const bool loads = take_completion(decoder);
  decoder.require("global");
  decoder.require_any({"shared::cta", "shared::cluster", "shared"});
  decoder.take("tile");
  if (decoder.take_any({"im2col", "im2col_no_offs"})) decoder.unsupported("im2col");
  const bool multicasts = decoder.take("multicast::cluster");
  decoder.expect_arguments(2 + loads + multicasts + take_cache_hints(decoder));
  OperandList list{
      .sources = {decoder.whole_address(!loads, Space::kShared),
                  decoder.whole_address(loads, Space::kGeneric),
                  loads ? decoder.whole_address(2, Space::kShared) : decoder.constant(0),
                  multicasts ? decoder.source(3, Type::kB16) : decoder.constant(0)}};
  const std::vector<Argument>& coordinates = decoder.argument(loads).items;
  if (coordinates.size() != rank) decoder.invalid("needs a coordinate for each dimension");
  for (const Argument& each : coordinates) list.sources.push_back(decoder.source(each, Type::kS32));
  decoder.emit(loads ? load_tile : store_tile, std::move(list));
}

}  // namespace cupola::sim::ptx
