#include "ptx/isa/special.hpp"

#include <fmt/core.h>

#include <chrono>

#include "ptx/exec/cluster.hpp"
#include "ptx/isa/lanewise.hpp"

namespace cupola::sim::ptx {
namespace {

/// A register that is the same in all lanes. The immediate is its axis or its value.
template <auto Read>
void read_per_warp(Warp& warp, const Instruction& instruction) {
  broadcast(warp, instruction.operands[0], Read(warp, instruction.immediate));
}

template <auto Read>
void read_per_lane(Warp& warp, const Instruction& instruction) {
  uint64_t* out = warp.result(instruction.operands[0]);
  for_each_lane(warp.active(), [=](unsigned lane) { out[lane] = Read(lane); });
}

void read_thread_index(Warp& warp, const Instruction& instruction) {
  uint64_t* out = warp.result(instruction.operands[0]);
  const uint64_t* index = warp.thread_index(instruction.immediate).lanes.data();
  for_each_lane(warp.active(), [=](unsigned lane) { out[lane] = index[lane]; });
}

template <auto Read>
constexpr auto per_warp = vectorized<read_per_warp<Read>>;
template <auto Read>
constexpr auto per_lane = vectorized<read_per_lane<Read>>;

const Launch& launch_of(Warp& warp) { return warp.block().grid().launch; }

uint64_t fixed_value(Warp&, uint64_t value) { return value; }
uint64_t block_size(Warp& warp, uint64_t axis) { return launch_of(warp).block[axis]; }
uint64_t grid_size(Warp& warp, uint64_t axis) { return launch_of(warp).grid[axis]; }
uint64_t block_index(Warp& warp, uint64_t axis) { return warp.block().position()[axis]; }
uint64_t warp_index(Warp& warp, uint64_t) { return warp.index(); }
uint64_t sm_count(Warp& warp, uint64_t) { return launch_of(warp).multiprocessors; }
uint64_t sm_index(Warp& warp, uint64_t) { return warp.block().index() % sm_count(warp, 0); }
uint64_t dynamic_shared(Warp& warp, uint64_t) { return launch_of(warp).dynamic_shared_bytes; }
uint64_t total_shared(Warp& warp, uint64_t) {
  const KernelInfo& info = warp.block().grid().program.kernel_infos[launch_of(warp).kernel];
  return align_up(info.static_shared_bytes + launch_of(warp).dynamic_shared_bytes, 128);
}
uint64_t cluster_index(Warp& warp, uint64_t axis) {
  return warp.block().cluster().position()[axis];
}
uint64_t cluster_count(Warp& warp, uint64_t axis) { return warp.block().grid().clusters[axis]; }
uint64_t cluster_size(Warp& warp, uint64_t axis) { return warp.block().grid().cluster[axis]; }
uint64_t index_in_cluster(Warp& warp, uint64_t axis) {
  return block_index(warp, axis) % cluster_size(warp, axis);
}
uint64_t rank_in_cluster(Warp& warp, uint64_t) { return warp.block().rank(); }
uint64_t cluster_ranks(Warp& warp, uint64_t) { return warp.block().cluster().size(); }
uint64_t has_cluster(Warp& warp, uint64_t) { return launch_of(warp).cluster.has_value(); }
uint64_t grid_workspace(Warp& warp, uint64_t shift) {
  return launch_of(warp).cooperative ? Grid::kWorkspaceAddress >> shift : 0;
}

/// The simulated clock runs at 1 GHz in real time. Whoever reads one may be waiting for it.
template <class Clock>
uint64_t nanoseconds(Warp& warp, uint64_t shift) {
  warp.poll();
  return static_cast<uint64_t>(std::chrono::nanoseconds{Clock::now().time_since_epoch()}.count()) >>
         shift;
}

uint64_t lane_index(unsigned lane) { return lane; }
uint64_t lanes_eq(unsigned lane) { return lane_bit(lane); }
uint64_t lanes_lt(unsigned lane) { return low_bits(lane); }
uint64_t lanes_le(unsigned lane) { return low_bits(lane + 1); }
uint64_t lanes_gt(unsigned lane) { return ~lanes_le(lane); }
uint64_t lanes_ge(unsigned lane) { return ~lanes_lt(lane); }

struct NamedRegister {
  std::string_view name;
  SpecialRegister special;
  bool has_axes = false;
};

constexpr auto kCycles = per_warp<nanoseconds<std::chrono::steady_clock>>;
constexpr auto kWallClock = per_warp<nanoseconds<std::chrono::system_clock>>;

constexpr auto kSpecialRegisters = std::to_array<NamedRegister>({
    {"%tid", {vectorized<read_thread_index>}, true},
    {"%ntid", {per_warp<block_size>}, true},
    {"%ctaid", {per_warp<block_index>}, true},
    {"%nctaid", {per_warp<grid_size>}, true},
    {"%clusterid", {per_warp<cluster_index>}, true},
    {"%nclusterid", {per_warp<cluster_count>}, true},
    {"%cluster_ctaid", {per_warp<index_in_cluster>}, true},
    {"%cluster_nctaid", {per_warp<cluster_size>}, true},
    {"%cluster_ctarank", {per_warp<rank_in_cluster>}},
    {"%cluster_nctarank", {per_warp<cluster_ranks>}},
    {"%is_explicit_cluster", {per_warp<has_cluster>}},
    {"%laneid", {per_lane<lane_index>}},
    {"%lanemask_eq", {per_lane<lanes_eq>}},
    {"%lanemask_lt", {per_lane<lanes_lt>}},
    {"%lanemask_le", {per_lane<lanes_le>}},
    {"%lanemask_gt", {per_lane<lanes_gt>}},
    {"%lanemask_ge", {per_lane<lanes_ge>}},
    {"%warpid", {per_warp<warp_index>}},
    {"%nwarpid", {per_warp<fixed_value>, 64}},
    {"%smid", {per_warp<sm_index>}},
    {"%nsmid", {per_warp<sm_count>}},
    {"%clock", {kCycles}},
    {"%clock_hi", {kCycles, 32}},
    {"%clock64", {kCycles}},
    {"%globaltimer", {kWallClock}},
    {"%globaltimer_lo", {kWallClock}},
    {"%globaltimer_hi", {kWallClock, 32}},
    {"%envreg1", {per_warp<grid_workspace>, 32}},
    {"%envreg2", {per_warp<grid_workspace>}},
    {"%dynamic_smem_size", {per_warp<dynamic_shared>}},
    {"%total_smem_size", {per_warp<total_shared>}},
    {"%reserved_smem_offset_begin", {per_warp<fixed_value>, 0}},
    {"%reserved_smem_offset_0", {per_warp<fixed_value>, 0}},
    {"%reserved_smem_offset_1", {per_warp<fixed_value>, 64}},
    {"%reserved_smem_offset_end", {per_warp<fixed_value>, kSharedBase}},
    {"%reserved_smem_offset_cap", {per_warp<fixed_value>, kSharedBase}},
});

}  // namespace

SpecialRegister find_special_register(Decoder& decoder, const Argument& argument) {
  const std::string_view name = argument.name;
  for (auto [known, special, has_axes] : kSpecialRegisters) {
    if (known != name) continue;
    if (has_axes) {
      const std::string_view axis = argument.component;
      if (axis != ".x" && axis != ".y" && axis != ".z") {
        decoder.invalid(fmt::format("{} needs .x, .y or .z", name));
      }
      special.immediate = axis[1] - 'x';
    }
    if (argument.literal.bits != 0) decoder.invalid(fmt::format("{} takes no offset", name));
    if (name.starts_with("%reserved_smem")) decoder.builder().linker().use_reserved_shared();
    return special;
  }

  for (const char* prefix : {"%envreg", "%pm", "%gridid", "%aggr_smem_size", "%current_graph"}) {
    if (name.starts_with(prefix)) decoder.unsupported(fmt::format("the register {}", name));
  }
  decoder.invalid(fmt::format("'{}' is not declared", name));
}

}  // namespace cupola::sim::ptx
