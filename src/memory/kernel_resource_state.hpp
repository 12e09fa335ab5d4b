#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include <cupola/memory/buffer.hpp>
#include <cupola/memory/kernel_resource.hpp>

#include "device/context_state.hpp"

namespace cupola::detail {

struct ResourceState {
  static constexpr const char* kKind = "The texture, surface or tensor map";

  /// Such as "texture".
  std::string_view noun;
  int device = 0;
  /// What the kernel is given: the first `size` bytes.
  alignas(64) std::array<std::uint64_t, 16> value{};
  std::size_t size = 0;
  /// What each use must order and outlive: the memory, and any stand-in for a driver object.
  std::vector<Buffer> buffers;
};

/// An empty buffer that stands for a driver object of `context`. Once it has been dropped and the
/// work that it was added to has ended, `destroy` is called, and then `parent` is dropped.
Buffer stand_in_for_object(const ContextPointer& context, std::string_view noun,
                           std::function<void(const Driver&)> destroy, Owner parent = {});

}  // namespace cupola::detail
