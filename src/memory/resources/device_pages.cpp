#include "memory/resources/device_pages.hpp"

#include "core/failure.hpp"

namespace cupola::detail {

CUmemAllocationProp memory_of_device(int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  return properties;
}

void map_device_pages(int device, AddressRange range) {
  const Driver& cuda = driver();
  const auto [address, size] = range;
  const CUmemAllocationProp properties = memory_of_device(device);
  CUmemGenericAllocationHandle memory = 0;
  cuda.cuMemCreate.check(cuda.cuMemCreate.attempt(&memory, size, &properties, 0),
                         fmt::format("cannot get {} MiB on device {}", size >> 20, device));
  const CUresult mapped = cuda.cuMemMap.attempt(address, size, 0, memory, 0);
  const CUresult released = cuda.cuMemRelease.attempt(memory);
  cuda.cuMemMap.check(mapped);
  try {
    cuda.cuMemRelease.check(released);
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cuda.cuMemSetAccess(address, size, &access, 1);
  } catch (const Error&) {
    cuda.cuMemUnmap(address, size);
    throw;
  }
}

}  // namespace cupola::detail
