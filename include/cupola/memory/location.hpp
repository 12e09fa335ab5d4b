#pragma once

#include <optional>
#include <variant>

#include <cupola/device/device.hpp>

namespace cupola {

/// The host's memory, as a place for managed memory to be: any of it, or one NUMA node's.
class Host {
 public:
  Host() = default;
  explicit Host(int numa_id);
  /// The node nearest to whichever thread uses it.
  static Host numa_current() noexcept {
    Host host;
    host.is_numa_current_ = true;
    return host;
  }

  std::optional<int> numa_id() const noexcept { return numa_id_; }
  bool is_numa_current() const noexcept { return is_numa_current_; }

  friend bool operator==(const Host&, const Host&) = default;

 private:
  std::optional<int> numa_id_;
  bool is_numa_current_ = false;
};

using Location = std::variant<Host, Device>;

/// The NUMA node that `device` is attached to.
Host nearest_host(Device device);

}  // namespace cupola
