#pragma once

#include <optional>

#include <cupola/core/handle.hpp>

struct CUctx_st;

namespace cupola {

class Device;

namespace detail {
struct ContextState;
}

/// A driver context. It is a device's primary one, a green one, or one that Cupola is lent.
class Context : public Handle<const detail::ContextState> {
 public:
  /// Wraps a context that someone else destroys; `owner` is kept alive with it.
  static Context borrow(CUctx_st* handle, Owner owner = {});
  /// The calling thread's, if it has one.
  static std::optional<Context> current();

  /// Null once closed.
  CUctx_st* handle() const noexcept;
  Device device() const;
  bool is_green() const noexcept;

  /// Replaces the calling thread's context, and returns the one it had.
  std::optional<Context> set_current() const;
  void sync() const;

  friend bool operator==(const Context& a, const Context& b) { return a.handle() == b.handle(); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
