#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <variant>

#include <cupola/code/kernel.hpp>
#include <cupola/core/small_vector.hpp>
#include <cupola/launch/argument.hpp>

namespace cupola {

namespace detail {
using ArgumentBlock = SmallVector<std::byte, 64>;
}

/// A launch kept for later: its arguments are checked and copied, and its buffers and arrays kept
/// alive. The current device must be able to reach those arrays.
class KernelCall {
 public:
  /// An argument that was more than its bits. A pointer cannot be told from an integer afterwards.
  struct Reference {
    std::size_t index = 0;
    /// Empty for a bare address.
    std::variant<std::monostate, Buffer, Symbol, KernelResource> target;
  };

  KernelCall(const LaunchConfig& config, Kernel kernel, Arguments arguments);

  template <class... Args>
  KernelCall(const LaunchConfig& launch_config, Kernel kernel, const Args&... args)
      : KernelCall(launch_config, std::move(kernel),
                   Arguments{std::array<Argument, sizeof...(Args)>{Argument(args)...}}) {}

  const Kernel& kernel() const noexcept { return parts_.kernel; }
  /// Each argument lies at its parameter's offset.
  std::span<const std::byte> block() const noexcept { return parts_.block; }
  /// The bytes of one argument. Those of a graph's input are zeros.
  std::span<const std::byte> argument(std::size_t index) const;
  std::span<const Reference> references() const noexcept { return parts_.references; }
  /// Whether another library made the call, so that nothing is known of its arguments.
  bool is_foreign() const noexcept { return parts_.is_foreign; }

  LaunchConfig config;
  /// Anything else that must live as long as the call may run.
  Owner owner;

 private:
  friend struct detail::Access;
  struct Parts {
    Parts(Kernel called) : kernel(std::move(called)) {}

    Kernel kernel;
    detail::ArgumentBlock block;
    detail::SmallVector<Reference, 4> references;
    bool is_foreign = false;
  };
  explicit KernelCall(Kernel kernel) : parts_{std::move(kernel)} {}

  Parts parts_;
};

}  // namespace cupola
