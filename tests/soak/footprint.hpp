#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <cupola/device/device.hpp>

namespace cupola::soak {

/// The bytes that `malloc` has handed out, the driver's included. Unlike the resident size, this
/// does not creep as the heap fragments.
std::int64_t heap_in_use();
std::int64_t resident_bytes();

/// The bytes in use in the device's pool and, on the simulator, the count of each kind of object.
std::map<std::string, std::int64_t> held_in_driver(Device device);

}  // namespace cupola::soak
