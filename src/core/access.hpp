#pragma once

#include <memory>

#include <cupola/core/handle.hpp>

namespace cupola::detail {

[[noreturn]] void throw_closed(const char* kind);

/// The library's way between a public object and its state.
struct Access {
  template <class State>
  static const std::shared_ptr<State>& share(const Handle<State>& object) {
    if (!object.state_) [[unlikely]] {
      throw_closed(State::kKind);
    }
    return object.state_;
  }

  /// Null if the object has been closed.
  template <class State>
  static const std::shared_ptr<State>& peek(const Handle<State>& object) noexcept {
    return object.state_;
  }

  template <class Object, class State>
  static Object wrap(std::shared_ptr<State> state) {
    return Object(std::move(state));
  }

  /// For an object that is made of `Parts`, which users cannot vouch for.
  template <class Object, class First>
  static Object begin_with(First first) {
    return Object(std::move(first));
  }
  template <class Object>
  static auto& parts_of(Object& object) {
    return object.parts_;
  }
};

/// Throws if the object has been closed.
template <class State>
State& state_of(const Handle<State>& object) {
  return *Access::share(object);
}

}  // namespace cupola::detail
