#pragma once

/// The advice that several health checks and Xids share.
namespace cupola::detail::action {

inline constexpr auto kReset = "Let its jobs end, then reset the GPU or reboot the node.";
inline constexpr auto kReboot = "Let the node's jobs end, then reboot it.";
inline constexpr auto kReplace = "Take the GPU out of service and ask its vendor to replace it.";
inline constexpr auto kLost =
    "Power-cycle the node. If this recurs, check the GPU's seating, power and cooling.";
inline constexpr auto kLinks =
    "Reset the linked GPUs together. If this recurs, have the bridge or the baseboard checked.";
inline constexpr auto kReseat = "Check the GPU's slot and riser, and reseat it.";
inline constexpr auto kCables = "Check the GPU's power cables and the power supply.";
inline constexpr auto kWatch = "Watch whether this grows, and test the GPU when it is idle.";

}  // namespace cupola::detail::action
