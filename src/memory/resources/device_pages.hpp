#pragma once

#include <cupola/memory/fixed_memory_resource.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

CUmemAllocationProp memory_of_device(int device);

/// Puts new memory of `device` behind reserved addresses. The mapping alone holds it.
void map_device_pages(int device, AddressRange range);

}  // namespace cupola::detail
