#pragma once

#include <array>
#include <string>
#include <vector>

#include <cupola/memory/buffer.hpp>
#include <cupola/memory/ipc.hpp>

namespace cupola {

namespace detail {
struct VirtualBuffers;
}

enum class VirtualMemoryAllocationType { Pinned, Managed };
enum class VirtualMemoryLocationType { Device, Host, HostNuma, HostNumaCurrent };
enum class VirtualMemoryHandleType { None, PosixFd, Win32Kmt, Fabric };
enum class VirtualMemoryGranularityType { Minimum, Recommended };
enum class VirtualMemoryAccessType { None, Read, ReadWrite };

struct VirtualMemoryResourceOptions {
  VirtualMemoryAllocationType allocation_type = VirtualMemoryAllocationType::Pinned;
  VirtualMemoryLocationType location_type = VirtualMemoryLocationType::Device;
  /// `Fabric` needs an IMEX channel. The location `Host` needs `None`.
  VirtualMemoryHandleType handle_type = VirtualMemoryHandleType::PosixFd;
  /// What sizes are rounded up to.
  VirtualMemoryGranularityType granularity = VirtualMemoryGranularityType::Recommended;
  bool gpu_direct_rdma = false;
  /// An address that the driver is asked to use, and may ignore.
  std::uintptr_t addr_hint = 0;
  /// A power of two; 0 for the granularity.
  std::size_t addr_align = 0;
  /// Devices that get `peer_access`. Kernels reach memory on the host only if theirs is listed.
  std::vector<Device> peers{};
  /// For the device, or for the host if the memory is there.
  VirtualMemoryAccessType self_access = VirtualMemoryAccessType::ReadWrite;
  VirtualMemoryAccessType peer_access = VirtualMemoryAccessType::ReadWrite;
  /// For `HostNuma`; by default the device's node.
  std::optional<int> numa_id{};
};

/// The physical memory behind a buffer whose handle type is `Fabric`, as plain bytes. It keeps
/// nothing alive: the exporter must keep the buffer until everyone has imported it.
struct VirtualMemoryFabricBufferDescriptor {
  struct Chunk {
    std::array<std::byte, 64> handle;
    std::size_t size;

    bool operator==(const Chunk&) const = default;
  };

  std::vector<Chunk> chunks;
  std::size_t size = 0;
  /// The exporting device's, for messages.
  std::optional<std::string> owner_uuid{};

  bool operator==(const VirtualMemoryFabricBufferDescriptor&) const = default;
};

/// Memory whose buffers can grow without being copied, and can be shared one by one.
///
/// A buffer is usable at once, and its size is rounded up to the granularity. Unmapping its memory
/// waits for the work that its deallocation stream held when it was dropped.
class VirtualMemoryResource : public MemoryResource {
 public:
  explicit VirtualMemoryResource(Device device, VirtualMemoryResourceOptions options = {});
  ~VirtualMemoryResource() override;

  Device device() const noexcept { return device_; }
  const VirtualMemoryResourceOptions& options() const noexcept { return options_; }

  /// With addresses to grow into: four times its size and at least 1 GiB, or none with `addr_hint`.
  Buffer allocate(std::size_t size, const Stream& stream) override;
  /// With addresses for `reserve` bytes. They cost no memory.
  Buffer allocate(std::size_t size, const Stream& stream, std::size_t reserve);

  /// A buffer of at least `new_size` bytes that starts with the very memory of `buffer`, which
  /// stays valid. It has the same address if those after `buffer` are reserved and not in use.
  Buffer modify_allocation(const Buffer& buffer, std::size_t new_size);
  /// `options` apply to the memory that is added, and must keep its place and its types.
  Buffer modify_allocation(const Buffer& buffer, std::size_t new_size,
                           const VirtualMemoryResourceOptions& options);

  bool is_ipc_enabled() const noexcept;
  /// Describes a whole buffer that this resource allocated.
  VirtualMemoryFdBufferDescriptor export_buffer(const Buffer& buffer) const;
  VirtualMemoryFabricBufferDescriptor export_to_fabric(const Buffer& buffer) const;
  /// Maps that memory with this resource's access. It lives until every process has dropped it.
  Buffer import_buffer(const VirtualMemoryFdBufferDescriptor& descriptor, const Stream& stream);
  Buffer import_buffer(const VirtualMemoryFabricBufferDescriptor& descriptor, const Stream& stream);

  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override;
  bool is_host_accessible() const override;
  int device_id() const override;

 private:
  template <class Descriptor>
  Buffer import_chunks(const Descriptor& descriptor, const Stream& stream);

  Device device_;
  VirtualMemoryResourceOptions options_;
  std::unique_ptr<detail::VirtualBuffers> buffers_;
};

}  // namespace cupola
