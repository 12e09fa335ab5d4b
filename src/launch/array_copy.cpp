// Copies between arrays of any strides. They are here, above their class, since they launch.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include <cupola/array_view.hpp>
#include <cupola/code/program.hpp>
#include <cupola/launch/launch.hpp>

#include "array/array_order.hpp"
#include "array/layout_arithmetic.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace {

constexpr std::string_view kStridedCopySource = R"(
struct Axis { long long extent, to, from; };
struct Plan { long long words, width, rank; Axis axes[65]; };

template <class Word> __device__ void move(char* to, const char* from) {
  *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
}

extern "C" __global__ void strided_copy(char* to, const char* from, const __grid_constant__ Plan plan) {
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < plan.words; i += step) {
    char* a = to;
    const char* b = from;
    long long rest = i;
    for (int axis = 0; axis < plan.rank; ++axis) {
      const long long index = rest % plan.axes[axis].extent;
      rest /= plan.axes[axis].extent;
      a += index * plan.axes[axis].to;
      b += index * plan.axes[axis].from;
    }
    if (plan.width == 16) move<int4>(a, b);
    else if (plan.width == 8) move<long long>(a, b);
    else if (plan.width == 4) move<int>(a, b);
    else if (plan.width == 2) move<short>(a, b);
    else move<char>(a, b);
  }
})";

/// A copy as loops over words, the innermost first, with strides in bytes. The kernel has its twin.
struct CopyPlan {
  struct Axis {
    std::int64_t extent, to, from;
  };

  /// Both have the same shape.
  CopyPlan(const ArrayView& to, const ArrayView& from) {
    const auto item = static_cast<std::int64_t>(to.layout().item_size());
    axes[0] = {item, 1, 1};
    StridedLayout::Numbers order = to.layout().stride_order();
    std::ranges::reverse(order);
    for (const std::int64_t axis : order) {
      const Axis next{to.layout().shape()[axis], item * to.layout().strides()[axis],
                      item * from.layout().strides()[axis]};
      Axis& last = axes[rank - 1];
      if (next.to == last.to * last.extent && next.from == last.from * last.extent) {
        last.extent *= next.extent;
      } else if (next.extent != 1) {
        axes[rank++] = next;
      }
    }
    std::uint64_t misalignment = 16 | to.address() | from.address() | axes[0].extent;
    for (std::int64_t i = 1; i < rank; ++i) misalignment |= axes[i].to | axes[i].from;
    width = std::int64_t{1} << std::countr_zero(misalignment);
    words = static_cast<std::int64_t>(to.ref().size) / width;
    axes[0] = {axes[0].extent / width, width, width};
  }

  bool is_one_run() const { return rank == 1; }

  void run_on_host(std::uintptr_t to, std::uintptr_t from, std::int64_t axis) const {
    if (axis == 0) {
      std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from),
                  axes[0].extent * width);
      return;
    }
    for (std::int64_t i = 0; i < axes[axis].extent; ++i) {
      run_on_host(to + i * axes[axis].to, from + i * axes[axis].from, axis - 1);
    }
  }

  std::int64_t words = 0;
  std::int64_t width = 1;
  std::int64_t rank = 1;
  std::array<Axis, StridedLayout::kMostAxes + 1> axes{};
};

Kernel strided_copy_kernel(Device device) {
  struct Kernels {
    std::mutex mutex;
    std::unordered_map<int, Kernel> by_device;
  };
  auto& kernels = detail::immortal<Kernels>();
  {
    const std::lock_guard lock{kernels.mutex};
    const auto found = kernels.by_device.find(device.id());
    if (found != kernels.by_device.end()) return found->second;
  }
  const Kernel kernel = Program{std::string{kStridedCopySource}}
                            .compile({.arch = device.arch()})
                            .kernel("strided_copy");
  const std::lock_guard lock{kernels.mutex};
  return kernels.by_device.try_emplace(device.id(), kernel).first->second;
}

bool is_on_host(const ArrayView& view) {
  return view.device().type == dlpack::DeviceType::Cpu ||
         view.device().type == dlpack::DeviceType::CudaHost;
}

bool is_pageable(const ArrayView& view) { return view.device().type == dlpack::DeviceType::Cpu; }

bool may_overlap(const ArrayView& a, const ArrayView& b) {
  const auto bounds = [](const ArrayView& view) {
    const StridedLayout& layout = view.layout();
    const auto [lowest, highest] = layout.offset_bounds();
    const std::uintptr_t origin = view.address() - layout.offset() * layout.item_size();
    return std::pair{origin + lowest * layout.item_size(),
                     origin + (highest + 1) * layout.item_size()};
  };
  return bounds(a).first < bounds(b).second && bounds(b).first < bounds(a).second;
}

std::span<std::byte> host_bytes_of(const ArrayView& view) {
  return {reinterpret_cast<std::byte*>(view.address()), view.ref().size};
}

/// The steps of one copy.
class ArrayCopier {
 public:
  ArrayCopier(const Stream& stream, std::shared_ptr<MemoryResource> scratch)
      : stream_(stream), scratch_(std::move(scratch)) {}

  void copy(const ArrayView& to, const ArrayView& from) const {
    const CopyPlan plan{to, from};
    const bool is_on_one_side = is_pageable(to) == is_pageable(from);
    if (may_overlap(to, from)) {
      copy_through(scratch_like(to, is_pageable(to)), to, from);
    } else if (is_pageable(to) && is_pageable(from)) {
      plan.run_on_host(to.address(), from.address(), plan.rank - 1);
    } else if (plan.is_one_run()) {
      copy_one_run(to, from);
    } else if (is_on_one_side) {
      launch_copy(to, from, plan);
    } else {
      // Only one run can cross between the two. The device is the faster at rearranging it.
      const ArrayView& pageable = is_pageable(to) ? to : from;
      copy_through(scratch_like(pageable, !pageable.layout().is_contiguous()), to, from);
    }
  }

 private:
  void copy_through(const ArrayView& between, const ArrayView& to, const ArrayView& from) const {
    copy(between, from);
    copy(to, between);
  }

  ArrayView scratch_like(const ArrayView& model, bool on_host) const {
    const StridedLayout& layout = model.layout();
    auto dense = StridedLayout::dense(layout.shape(), layout.item_size(), layout.stride_order());
    const std::size_t size = model.ref().size;
    if (!on_host) {
      return {scratch_ ? scratch_->allocate(size, stream_) : Buffer{size, stream_},
              std::move(dense)};
    }
    const auto bytes = std::make_shared<std::vector<std::byte>>(size);
    return ArrayView::borrow(reinterpret_cast<std::uintptr_t>(bytes->data()), std::move(dense), {},
                             bytes, dlpack::Device{dlpack::DeviceType::Cpu, 0});
  }

  void copy_one_run(const ArrayView& to, const ArrayView& from) const {
    using detail::retain_array;
    if (is_pageable(to)) return retain_array(from.ref()).copy_to(host_bytes_of(to), stream_);
    if (is_pageable(from)) return retain_array(to.ref()).copy_from(host_bytes_of(from), stream_);
    retain_array(to.ref()).copy_from(retain_array(from.ref()), stream_);
  }

  void launch_copy(const ArrayView& to, const ArrayView& from, const CopyPlan& plan) const {
    const detail::StreamScope on{stream_};
    const Device device{on.context->device};
    detail::require_reachable(to.ref(), device.id(), "the destination of a strided copy");
    detail::require_reachable(from.ref(), device.id(), "the source of a strided copy");
    // The plan holds the strides, so the kernel may be given the arrays as they are.
    ArrayRef destination = to.ref();
    ArrayRef source = from.ref();
    destination.is_contiguous = source.is_contiguous = true;
    constexpr std::int64_t kMostThreads = std::int64_t{1} << 24;
    launch(stream_, LaunchConfig::cover(std::min(plan.words, kMostThreads)),
           strided_copy_kernel(device), destination, source, plan);
  }

  const Stream& stream_;
  std::shared_ptr<MemoryResource> scratch_;
};

}  // namespace

void ArrayView::copy_from(const ArrayView& source, const Stream& given_stream,
                          const ArrayCopyOptions& options) const {
  if (is_read_only()) throw ValueError("the destination of the copy is read-only");
  if (!layout().is_unique()) throw ValueError("the destination of the copy overlaps itself");
  const bool are_typed = element() != dlpack::kUntyped && source.element() != dlpack::kUntyped;
  if (are_typed && element() != source.element()) {
    detail::fail<TypeError>("a copy cannot convert {} to {}", to_string(source.element()),
                            to_string(element()));
  }
  if (layout().item_size() != source.layout().item_size()) {
    detail::fail<TypeError>("a copy cannot convert items of {} bytes to items of {}",
                            source.layout().item_size(), layout().item_size());
  }
  const ArrayView from =
      source.view(source.layout().broadcast_to(layout().shape()), source.element());
  const int device = ref().device_id >= 0 ? ref().device_id : from.ref().device_id;
  const Stream stream = detail::stream_on(given_stream, device);
  const bool is_blocking = options.blocking.value_or(is_on_host(*this) || is_on_host(from));
  if (is_blocking || is_pageable(*this) || is_pageable(from)) {
    detail::StreamScope{stream}.refuse_capture("make a copy that waits, or uses pageable memory,");
  }
  if (layout().volume() == 0) return;
  // Memory that is only said to be the CPU's may be pinned, and in use by the stream.
  const auto is_pinned_in_secret = [](const ArrayView& view) {
    return is_pageable(view) && detail::pointer_facts(view.address()).is_known;
  };
  if (is_pinned_in_secret(*this) || is_pinned_in_secret(from)) stream.sync();

  ArrayCopier{stream, options.scratch}.copy(*this, from);
  if (is_blocking) stream.sync();
}

}  // namespace cupola
