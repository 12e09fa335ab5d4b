#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include <cupola/code/kernel.hpp>
#include <cupola/launch/argument.hpp>

namespace cupola {

/// A launch kept for later: its arguments are checked and copied, and its buffers and arrays kept
/// alive. The current device must be able to reach those arrays.
class KernelCall {
 public:
  /// An argument that was more than its bits. A pointer cannot be told from an integer afterwards.
  struct Reference {
    std::size_t index;
    /// Empty for a bare address.
    std::variant<std::monostate, Buffer, Symbol, KernelResource> target;
  };

  KernelCall(const LaunchConfig& config, Kernel kernel, Arguments arguments);

  template <class... Args>
  KernelCall(const LaunchConfig& launch_config, Kernel kernel, const Args&... args)
      : KernelCall(launch_config, std::move(kernel),
                   Arguments{std::array<Argument, sizeof...(Args)>{Argument(args)...}}) {}

  const Kernel& kernel() const noexcept { return kernel_; }
  /// Each argument lies at its parameter's offset.
  std::span<const std::byte> block() const noexcept { return block_; }
  /// The bytes of one argument. Those of a graph's input are zeros.
  std::span<const std::byte> argument(std::size_t index) const;
  std::span<const Reference> references() const noexcept { return references_; }
  /// Whether another library made the call, so that nothing is known of its arguments.
  bool is_foreign() const noexcept { return is_foreign_; }

  LaunchConfig config;
  /// Anything else that must live as long as the call may run.
  Owner owner;

 private:
  friend struct detail::Access;
  struct Parts {
    LaunchConfig config;
    Kernel kernel;
    std::vector<std::byte> block;
    std::vector<Reference> references;
    bool is_foreign;
  };
  explicit KernelCall(Parts parts)
      : config(parts.config),
        kernel_(std::move(parts.kernel)),
        block_(std::move(parts.block)),
        references_(std::move(parts.references)),
        is_foreign_(parts.is_foreign) {}

  Kernel kernel_;
  std::vector<std::byte> block_;
  std::vector<Reference> references_;
  bool is_foreign_ = false;
};

}  // namespace cupola
