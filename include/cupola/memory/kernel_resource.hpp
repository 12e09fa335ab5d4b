#pragma once

#include <cupola/device/device.hpp>

namespace cupola {

namespace detail {
struct ResourceState;
}

/// A kernel argument that is an opaque value and stands for memory: a texture, a surface or a
/// tensor map. A launch orders that memory like any operand, and a graph keeps it alive.
class KernelResource : public Handle<const detail::ResourceState> {
 public:
  Device device() const;

 protected:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
