#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <cupola/code/kernel.hpp>
#include <cupola/code/launch_config.hpp>
#include <cupola/device/stream.hpp>
#include <cupola/launch/argument.hpp>

namespace cupola {

/// Queues a kernel. Arguments are checked against its signature before the driver is called: a
/// wrong count or kind is a `TypeError`, and a value that does not fit an `OverflowError`.
void launch(const Stream& stream, const LaunchConfig& config, const Kernel& kernel,
            Arguments arguments);

template <class... Args>
void launch(const Stream& stream, const LaunchConfig& config, const Kernel& kernel,
            const Args&... args) {
  const std::array<Argument, sizeof...(Args)> list{Argument(args)...};
  launch(stream, config, kernel, Arguments{list});
}

/// The device that a launch on a default stream means: the current one, unless all the memory among
/// the arguments is elsewhere.
Device device_of(Arguments arguments);

/// The parameter block that a launch would pass, after the same checks. Needs no driver.
std::vector<std::byte> pack_arguments(const Signature& signature, Arguments arguments);

}  // namespace cupola
