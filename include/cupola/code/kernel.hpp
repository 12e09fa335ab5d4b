#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include <cupola/code/launch_config.hpp>
#include <cupola/code/signature.hpp>
#include <cupola/device/stream.hpp>

struct CUkern_st;

namespace cupola {

class KernelAttributes;
class KernelOccupancy;
class ObjectCode;

namespace detail {
struct KernelState;
}

/// A `__global__` function, usable on every device. It keeps its code loaded.
class Kernel : public Handle<detail::KernelState> {
 public:
  /// The kernel itself if Cupola loaded it. Otherwise a wrapper, which keeps `owner` alive.
  static Kernel borrow(CUkern_st* handle, Owner owner = {});

  /// Null once closed.
  CUkern_st* handle() const noexcept;
  /// Demangled, as errors show it.
  const std::string& name() const;
  const Signature& signature() const;
  /// Empty for a foreign kernel.
  std::optional<ObjectCode> code() const;

  KernelAttributes attributes(Device device = Device::current()) const;
  KernelOccupancy occupancy(Device device = Device::current()) const;

  bool operator==(const Kernel& other) const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// X(name, type, its number in the driver's CUfunction_attribute); SETTABLE likewise.
#define CUPOLA_KERNEL_ATTRIBUTES(X, SETTABLE)             \
  X(max_threads_per_block, int, 0)                        \
  X(shared_size_bytes, int, 1)                            \
  X(const_size_bytes, int, 2)                             \
  X(local_size_bytes, int, 3)                             \
  X(num_regs, int, 4)                                     \
  X(ptx_version, int, 5)                                  \
  X(binary_version, int, 6)                               \
  X(cache_mode_ca, bool, 7)                               \
  SETTABLE(max_dynamic_shared_size_bytes, int, 8)         \
  SETTABLE(preferred_shared_memory_carveout, int, 9)      \
  X(cluster_size_must_be_set, bool, 10)                   \
  SETTABLE(required_cluster_width, int, 11)               \
  SETTABLE(required_cluster_height, int, 12)              \
  SETTABLE(required_cluster_depth, int, 13)               \
  SETTABLE(non_portable_cluster_size_allowed, bool, 14)   \
  SETTABLE(cluster_scheduling_policy_preference, int, 15) \
  X(device_node_update_supported, bool, 16)

/// A kernel's attributes on one device, each asked of the driver when it is read.
class KernelAttributes {
 public:
  KernelAttributes(Kernel kernel, Device device) : kernel_(std::move(kernel)), device_(device) {}

#define X(name, type, number) \
  type name() const { return static_cast<type>(query(number)); }
#define SETTABLE(name, type, number) \
  X(name, type, number)              \
  void set_##name(type value) const { change(number, value); }
  CUPOLA_KERNEL_ATTRIBUTES(X, SETTABLE)
#undef SETTABLE
#undef X

  int query(int attribute) const;
  void change(int attribute, int value) const;
  const Kernel& kernel() const noexcept { return kernel_; }

 private:
  Kernel kernel_;
  Device device_;
};

struct BlockSizeSuggestion {
  int min_grid_size = 0;
  int max_block_size = 0;
};

/// How much of a kernel fits on one device at a time.
class KernelOccupancy {
 public:
  KernelOccupancy(Kernel kernel, Device device) : kernel_(std::move(kernel)), device_(device) {}

  int max_active_blocks_per_multiprocessor(int block_size, std::size_t shmem_size = 0) const;
  /// A `block_size_limit` of 0 means the device's own.
  BlockSizeSuggestion max_potential_block_size(std::size_t shmem_size = 0,
                                               int block_size_limit = 0) const;
  /// For a kernel whose dynamic shared memory depends on its block size.
  BlockSizeSuggestion max_potential_block_size(const std::function<std::size_t(int)>& shmem_size,
                                               int block_size_limit = 0) const;
  std::size_t available_dynamic_shared_memory_per_block(int blocks_per_multiprocessor,
                                                        int block_size) const;

  /// These two answer for the stream's device.
  int max_potential_cluster_size(const LaunchConfig& config, const Stream& stream) const;
  int max_active_clusters(const LaunchConfig& config, const Stream& stream) const;

 private:
  Kernel kernel_;
  Device device_;
};

}  // namespace cupola
