// The barrier of a cluster, and the addresses of its blocks' shared memory.

#include "ptx/exec/cluster.hpp"

#include "ptx/check/checks.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr uint64_t kRankBits = uint64_t{0xFF} << kRankShift;

void arrive_in_cluster(Warp& warp, const Instruction&) {
  note_release(warp, warp.active());
  warp.async().at_cluster_barrier |= warp.active();
  warp.block().cluster().note_progress();
}

void wait_in_cluster(Warp& warp, const Instruction&) {
  Mask& past = warp.async().past_cluster_barrier;
  if ((warp.active() & ~past) != 0) warp.block().cluster().release_barrier_if_complete();
  if ((warp.active() & ~past) != 0) return warp.stall(warp.active());
  past &= ~warp.active();
  note_acquire(warp, warp.active());
}

void map_address(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t address = warp.source(instruction.operands[1])[lane] & ~kRankBits;
    const auto rank = static_cast<uint32_t>(warp.source(instruction.operands[2])[lane]);
    // A rank that the cluster lacks gives an address that faults when it is used.
    const uint64_t tag = rank == warp.block().rank() ? 0 : std::min<uint64_t>(rank, 0xFE) + 1;
    warp.result(instruction.operands[0])[lane] = address | tag << kRankShift;
  }
}

void read_rank(Warp& warp, const Instruction& instruction) {
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t tag = (warp.source(instruction.operands[1])[lane] & kRankBits) >> kRankShift;
    warp.result(instruction.operands[0])[lane] = tag == 0 ? warp.block().rank() : tag - 1;
  }
}

}  // namespace

void decode_cluster_barrier(Decoder& decoder) {
  const bool waits = decoder.require_any({"arrive", "wait"}) == 1;
  decoder.take_any({"release", "relaxed", "acquire"});
  decoder.take("aligned");
  decoder.expect_arguments(0);
  decoder.emit(waits ? wait_in_cluster : arrive_in_cluster, {}, {});
}

void decode_mapa(Decoder& decoder) {
  decoder.take_space();
  const Type type = decoder.take_type({Type::kU32, Type::kU64});
  decoder.emit_simple(map_address, type, {type, Type::kU32});
}

void decode_getctarank(Decoder& decoder) {
  decoder.take_space();
  decoder.emit_simple(read_rank, Type::kU32, {decoder.take_type({Type::kU32, Type::kU64})});
}

}  // namespace cupola::sim::ptx
