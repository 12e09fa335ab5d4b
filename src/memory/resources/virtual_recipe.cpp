#include "memory/resources/virtual_recipe.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/failure.hpp"
#include "memory/native_location.hpp"
#include "memory/sharing/allocation_handle.hpp"
#include "memory/sharing/sharing_mark.hpp"

namespace cupola::detail {
namespace {

constexpr std::size_t kLargestSize = std::numeric_limits<std::size_t>::max() / 8;
// Addresses are plentiful but not endless: this is 128 TiB for 256 GiB of the smallest buffers.
constexpr std::size_t kLeastReserved = std::size_t{1} << 30;
constexpr std::size_t kReservedPerByte = 4;

Location place_of_memory(Device device, const VirtualMemoryResourceOptions& options) {
  using enum VirtualMemoryLocationType;
  if (options.location_type == HostNuma) {
    return options.numa_id ? cupola::Host{*options.numa_id} : nearest_host(device);
  }
  if (options.numa_id) throw ValueError("numa_id needs the location_type host_numa");
  if (options.location_type == HostNumaCurrent) return cupola::Host::numa_current();
  if (options.location_type == Device) return device;
  if (options.handle_type != VirtualMemoryHandleType::None) {
    throw ValueError(
        "memory with the location_type host cannot be shared: set handle_type to none, or use "
        "host_numa");
  }
  return cupola::Host{};
}

CUmemAllocationHandleType native_handle_type(VirtualMemoryHandleType type) {
  switch (type) {
    case VirtualMemoryHandleType::PosixFd: return CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    case VirtualMemoryHandleType::Fabric: return CU_MEM_HANDLE_TYPE_FABRIC;
    case VirtualMemoryHandleType::Win32Kmt:
      throw ValueError("the handle_type win32_kmt is for Windows: use posix_fd");
    default: return CU_MEM_HANDLE_TYPE_NONE;
  }
}

}  // namespace

VirtualRecipe::VirtualRecipe(Device device, const VirtualMemoryResourceOptions& options)
    : device_(device),
      granularity_(options.granularity == VirtualMemoryGranularityType::Minimum
                       ? CU_MEM_ALLOC_GRANULARITY_MINIMUM
                       : CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
      hint_(options.addr_hint),
      alignment_(options.addr_align) {
  if (std::popcount(alignment_) > 1) {
    fail<ValueError>("addr_align must be a power of two, got {}", alignment_);
  }
  if (options.allocation_type == VirtualMemoryAllocationType::Managed)
    driver().require(13000, "managed virtual memory");
  properties_.type = options.allocation_type == VirtualMemoryAllocationType::Managed
                         ? CU_MEM_ALLOCATION_TYPE_MANAGED
                         : CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location = pinned_location(to_native(place_of_memory(device, options)));
  properties_.requestedHandleTypes = native_handle_type(options.handle_type);
  properties_.allocFlags.gpuDirectRDMACapable = options.gpu_direct_rdma;
  if (options.gpu_direct_rdma && !device.properties().gpu_direct_rdma_supported()) {
    fail<StateError>("GPU Direct RDMA is not supported on device {}", device.id());
  }

  const auto grant = [&](CUmemLocation to, VirtualMemoryAccessType access) {
    if (access == VirtualMemoryAccessType::None) return;
    access_.push_back({to, access == VirtualMemoryAccessType::Read
                               ? CU_MEM_ACCESS_FLAGS_PROT_READ
                               : CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  };
  grant(properties_.location, options.self_access);
  for (const Device peer : Device::all()) {
    if (std::ranges::count(options.peers, peer) == 0 || (is_on_device() && peer == device))
      continue;
    if (is_on_device() && !peer.can_access_peer(device)) {
      fail<ValueError>("device {} cannot access the memory of device {}: take it out of peers",
                       peer.id(), device.id());
    }
    grant(to_native(peer), options.peer_access);
  }
}

std::size_t VirtualRecipe::round_up(std::size_t size) const {
  if (size > kLargestSize) fail<OutOfMemoryError>("no machine has {} bytes of memory", size);
  std::size_t step = 0;
  driver().cuMemGetAllocationGranularity(&step, &properties_, granularity_);
  return (size + step - 1) / step * step;
}

bool VirtualRecipe::makes_same_memory_as(const VirtualRecipe& other) const {
  return properties_.type == other.properties_.type &&
         properties_.location.type == other.properties_.location.type &&
         properties_.requestedHandleTypes == other.properties_.requestedHandleTypes;
}

std::shared_ptr<PhysicalMemory> VirtualRecipe::create(std::size_t size) const {
  auto memory = make_state<PhysicalMemory>();
  memory->size = round_up(size);
  memory->access = access_;
  CUmemGenericAllocationHandle handle = 0;
  const CUresult status = driver().cuMemCreate.attempt(&handle, memory->size, &properties_, 0);
  if (status != CUDA_SUCCESS) {
    const std::string place = is_on_device() ? fmt::format("device {}", device_.id()) : "the host";
    driver().cuMemCreate.check(
        status, fmt::format("cannot get {} bytes on {}", size, place),
        status == CUDA_ERROR_NOT_PERMITTED ? "Fabric handles need access to an IMEX channel" : "");
  }
  memory->handle = handle;
  return memory;
}

std::shared_ptr<PhysicalMemory> VirtualRecipe::import(
    const VirtualMemoryFdBufferDescriptor::Chunk& chunk) const {
  return import(shareable_handle(chunk.handle), chunk.size,
                fmt::format("cannot import file descriptor {} as memory", chunk.handle.handle()));
}

std::shared_ptr<PhysicalMemory> VirtualRecipe::import(
    VirtualMemoryFabricBufferDescriptor::Chunk chunk) const {
  return import(chunk.handle.data(), chunk.size,
                "cannot import the fabric handle, whose exporter must still have the buffer");
}

std::shared_ptr<PhysicalMemory> VirtualRecipe::import(void* shareable, std::size_t size,
                                                      std::string_view failure) const {
  auto memory = make_state<PhysicalMemory>();
  memory->size = size;
  memory->access = access_;
  CUmemGenericAllocationHandle handle = 0;
  const auto& call = driver().cuMemImportFromShareableHandle;
  call.check(call.attempt(&handle, shareable, properties_.requestedHandleTypes), failure);
  memory->handle = handle;
  memory->mark_of_sharing = sharing_mark();

  CUmemAllocationProp found{};
  driver().cuMemGetAllocationPropertiesFromHandle(&found, handle);
  if ((found.location.type == CU_MEM_LOCATION_TYPE_DEVICE) != is_on_device()) {
    fail<ValueError>("the memory is on {}: import it with a resource of that location_type",
                     is_on_device() ? "the host" : "a device");
  }
  return memory;
}

std::shared_ptr<AddressReservation> VirtualRecipe::reserve(std::size_t size) const {
  auto reservation = make_state<AddressReservation>();
  reservation->size = round_up(size);
  CUdeviceptr address = 0;
  const auto& call = driver().cuMemAddressReserve;
  call.check(call.attempt(&address, reservation->size, std::max(alignment_, round_up(1)), hint_, 0),
             fmt::format("cannot reserve addresses for {} bytes", size));
  reservation->address = address;
  return reservation;
}

std::shared_ptr<AddressReservation> VirtualRecipe::reserve_at_least(std::size_t size) const {
  // One who chooses an address has a layout in mind, in which there may be no room.
  if (hint_ != 0) return reserve(size);
  try {
    return reserve(std::max(kLeastReserved, kReservedPerByte * round_up(size)));
  } catch (const OutOfMemoryError&) {
    return reserve(size);
  }
}

}  // namespace cupola::detail
