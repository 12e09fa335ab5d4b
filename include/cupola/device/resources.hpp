#pragma once

#include <array>
#include <optional>
#include <vector>

#include <cupola/device/device.hpp>

/// Parts of a device, from which a green context is made:
///
///     const auto [parts, rest] = SmResource::of(gpu).split({{64, 32}});
///     const Stream stream{create_green_context({{parts[0]}})};  // Its kernels get 64 SMs.
namespace cupola {

namespace detail {
struct SmState;
}

struct SmSplitOptions {
  /// The SMs of each group, which the device rounds up. A single 0 asks for the least that it
  /// gives.
  std::vector<unsigned> counts{0};
  /// Allows finer groups, at the price of large thread-block clusters.
  bool ignore_coscheduling = false;
  /// Gives only the sizes: no context can be made of the results.
  bool dry_run = false;
};

/// Some of a device's streaming multiprocessors.
class SmResource : public Handle<const detail::SmState> {
 public:
  static SmResource of(Device device);
  /// A green context's share, and all of the device for any other.
  static SmResource of(const Context& context);

  Device device() const;
  unsigned sm_count() const;
  unsigned min_partition_size() const;
  unsigned coscheduled_alignment() const;
  unsigned flags() const;
  /// The driver's `CUdevResource`; the first, if it was put together from several.
  const void* handle() const noexcept;

  /// Groups that share no SM, and what is left. Only a device's or a context's can be split.
  std::pair<std::vector<SmResource>, SmResource> split(const SmSplitOptions& options) const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// How a green context's streams are spread over the device's work queues. It needs a driver for
/// CUDA 13.1.
class WorkqueueResource {
 public:
  enum class SharingScope : std::uint8_t { DeviceContext, GreenContextBalanced };

  static WorkqueueResource of(const Context& context);

  Device device() const;
  SharingScope sharing_scope() const;
  void set_sharing_scope(SharingScope scope);
  /// How many streams are expected to have work at once.
  unsigned concurrency_limit() const;
  void set_concurrency_limit(unsigned limit);
  /// The driver's `CUdevResource`.
  const void* handle() const noexcept { return words_.data(); }

 private:
  WorkqueueResource() = default;

  alignas(8) std::array<unsigned, 36> words_{};
};

struct GreenContextOptions {
  /// All from one split.
  std::vector<SmResource> sms;
  std::optional<WorkqueueResource> workqueue{};
};

/// A context whose kernels run on those SMs alone. It shares memory and code with the primary one.
Context create_green_context(const GreenContextOptions& options);

}  // namespace cupola
