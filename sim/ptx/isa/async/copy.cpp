// cp.async, and the bulk copies that need no tensor map.

#include "ptx/isa/async/copy.hpp"

#include <cstring>

#include "ptx/check/checks.hpp"
#include "ptx/exec/cluster.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

/// Sources: the two addresses, how many bytes to read, and whether to read none.
void start_copy(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const unsigned size = instruction.immediate;
  Accessor shared{warp, Space::kShared, Access::kWrite, size};
  Accessor global{warp, Space::kGlobal, Access::kRead, 1};
  for (const unsigned lane : Lanes{warp.active()}) {
    std::byte* to = shared.at(lane, warp.source(operands[0])[lane]);
    const uint64_t from = warp.source(operands[1])[lane];
    const bool is_ignored = (warp.source(operands[3])[lane] & 1) != 0;
    const unsigned count =
        is_ignored ? 0 : std::min<uint32_t>(warp.source(operands[2])[lane], size);
    std::array<std::byte, 16> bytes{};
    if (count > 0 && from % size != 0) {
      throw Trap{Fault::Kind::kMisalignedAddress, lane,
                 "the source of cp.async is not aligned to its size", from};
    }
    if (count > 0) read_bytes(bytes.data(), global.range(lane, from, count), count);
    warp.async().copies.add(lane, [&warp, site = instruction.site, lane, to, bytes, size] {
      if (SharedChecker* checker = warp.block().checker())
        checker->write_row(warp, site, lane, to, size);
      std::memcpy(to, bytes.data(), size);
    });
  }
}

template <CommitGroups AsyncWork::* Groups>
void commit_group(Warp& warp, const Instruction&) {
  (warp.async().*Groups).commit(warp.active());
}

template <CommitGroups AsyncWork::* Groups>
void wait_for_groups(Warp& warp, const Instruction& instruction) {
  (warp.async().*Groups)
      .wait(warp.active(), static_cast<uint32_t>(warp.source(instruction.operands[0])[0]));
}

void wait_for_all(Warp& warp, const Instruction&) { warp.async().copies.land_all(warp.active()); }

/// The barrier is told when the lane's copies so far have landed.
void arrive_after_copies(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const Mbarrier barrier{warp, lane, instruction.modes.space,
                           warp.source(instruction.operands[0])[lane]};
    if (instruction.modes.variant == 0) barrier.expect_arrival();
    barrier.defer([&warp, lane, barrier, copies = warp.async().copies.share(lane)] {
      for (const Landing& land : copies) land();
      note_release(warp, lane_bit(lane));
      barrier.arrive(1);
    });
  }
}

uint32_t bulk_size(uint64_t operand, unsigned lane) {
  if (operand % 16 != 0)
    throw Trap{Fault::Kind::kIllegalInstruction, lane,
               "a bulk copy's size must be a multiple of 16"};
  return static_cast<uint32_t>(operand);
}

/// Sources: the two addresses, the size, the barrier and the blocks. `modes.space` is the source's.
void start_bulk_to_shared(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const auto own = [&](size_t i) { return warp.source(instruction.operands[i])[lane]; };
    const uint32_t size = bulk_size(own(2), lane);
    if (size == 0) continue;
    const std::byte* from =
        Accessor{warp, instruction.modes.space, Access::kRead, 16}.range(lane, own(1), size);
    std::vector<std::byte> bytes(size);
    read_bytes(bytes.data(), from, size);
    deliver(warp, lane, own(0), std::move(bytes), own(3), own(4));
  }
}

void start_bulk_to_global(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const auto own = [&](size_t i) { return warp.source(instruction.operands[i])[lane]; };
    const uint32_t size = bulk_size(own(2), lane);
    if (size == 0) continue;
    const std::byte* from =
        Accessor{warp, Space::kShared, Access::kRead, 16}.range(lane, own(1), size);
    warp.async().bulk_copies.add(lane, [&warp, lane, from, address = own(0), size] {
      Accessor global{warp, Space::kGlobal, Access::kWrite, 16};
      std::byte* to = global.range(lane, address, size);
      note_written(global.region(), to, size);
      write_bytes(to, from, size);
    });
  }
}

template <CommitGroups AsyncWork::* Groups>
bool decode_group_control(Decoder& decoder) {
  if (decoder.take("commit_group")) {
    decoder.emit(commit_group<Groups>, {}, {});
  } else if (decoder.take("wait_group")) {
    decoder.take("read");
    if (decoder.argument(0).kind != Argument::Kind::kLiteral) decoder.invalid("needs a constant");
    decoder.emit(wait_for_groups<Groups>, {}, {decoder.source(0, Type::kU32)});
  } else {
    return false;
  }
  return true;
}

}  // namespace

void read_bytes(std::byte* to, const std::byte* global, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    to[i] = std::atomic_ref{const_cast<std::byte&>(global[i])}.load(std::memory_order_relaxed);
  }
}

void write_bytes(std::byte* global, const std::byte* from, size_t size) {
  for (size_t i = 0; i < size; ++i)
    std::atomic_ref{global[i]}.store(from[i], std::memory_order_relaxed);
}

void deliver(Warp& warp, unsigned lane, uint64_t destination, std::vector<std::byte> bytes,
             uint64_t barrier, uint16_t ranks) {
  Accessor shared{warp, Space::kShared, Access::kWrite, 16};
  const std::byte* place = shared.range(lane, destination, bytes.size());
  Block& addressed = *shared.region().block;
  const size_t offset = place - addressed.shared().data();
  const Mbarrier given{warp, lane, Space::kShared, barrier};
  const auto data = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  const auto send = [&](Block& to, const Mbarrier& told) {
    told.defer([&to, offset, data, told] {
      std::ranges::copy(*data, &to.shared()[offset]);
      note_written({.block = &to}, &to.shared()[offset], data->size());
      told.expect_bytes(-std::ssize(*data));
    });
    to.cluster().note_progress();
  };
  if (ranks == 0) return send(addressed, given);
  Cluster& cluster = warp.block().cluster();
  for (const unsigned rank : Lanes{static_cast<Mask>(ranks & low_bits(cluster.size()))}) {
    send(cluster.block(rank), given.in(cluster.block(rank)));
  }
}

bool take_completion(Decoder& decoder) {
  return decoder.require_any({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
}

void decode_bulk_copy(Decoder& decoder) {
  if (decode_group_control<&AsyncWork::bulk_copies>(decoder)) return;
  if (decoder.take("prefetch")) return decoder.ignore_modifiers();
  if (decoder.take("tensor")) return decode_tensor_copy(decoder);
  const bool to_shared = take_completion(decoder);
  const bool has_global = decoder.take("global");
  while (decoder.take_any({"shared", "shared::cta", "shared::cluster"})) continue;
  const bool multicasts = decoder.take("multicast::cluster");
  decoder.expect_arguments(3 + to_shared + multicasts + take_cache_hints(decoder));
  const Space source_space = to_shared && has_global ? Space::kGlobal : Space::kShared;
  const Operand to = decoder.whole_address(0, to_shared ? Space::kShared : Space::kGlobal);
  const Operand barrier = to_shared ? decoder.whole_address(3, Space::kShared) : kNoOperand;
  const Operand from = decoder.whole_address(1, source_space);
  decoder.emit(to_shared ? start_bulk_to_shared : start_bulk_to_global, {},
               {to, from, decoder.source(2, Type::kU32), barrier,
                multicasts ? decoder.source(4, Type::kB16) : decoder.constant(0)});
}

void decode_async_copy(Decoder& decoder) {
  if (decoder.take("reduce")) decoder.unsupported("bulk reductions");
  decoder.require("async");
  if (decoder.take("bulk")) return decode_bulk_copy(decoder);
  if (decode_group_control<&AsyncWork::copies>(decoder)) return;
  if (decoder.take("wait_all")) {
    decoder.emit(wait_for_all, {}, {});
    return;
  }
  if (decoder.take("mbarrier")) {
    decoder.require("arrive");
    decoder.modes.variant = decoder.take("noinc");
    decoder.take_space();
    decoder.take_type({Type::kB64});
    decoder.emit(arrive_after_copies, {}, {decoder.whole_address(0, decoder.modes.space)});
    return;
  }
  decoder.require_any({"ca", "cg"});
  decoder.require_any({"shared", "shared::cta"});
  decoder.require("global");
  const bool has_fourth = decoder.argument_count() > 3 + take_cache_hints(decoder);
  const uint64_t size = decoder.argument(2).literal.bits;
  if (size != 4 && size != 8 && size != 16) decoder.invalid("copies 4, 8 or 16 bytes");
  const auto symbol = has_fourth ? decoder.find(decoder.argument(3).name) : std::nullopt;
  const bool is_flag = symbol && symbol->type == Type::kPred;
  decoder
      .emit(start_copy, {},
            {decoder.whole_address(0, Space::kShared), decoder.whole_address(1, Space::kGlobal),
             has_fourth && !is_flag ? decoder.source(3, Type::kU32) : decoder.constant(size),
             is_flag ? decoder.source(3, Type::kPred) : decoder.constant(0)})
      .immediate = size;
}

}  // namespace cupola::sim::ptx
