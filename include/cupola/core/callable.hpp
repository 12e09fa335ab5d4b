#pragma once

#include <concepts>
#include <memory>
#include <typeinfo>
#include <utility>

namespace cupola {

/// Any callable that takes `Args`, move-only ones included. Copies share it.
template <class... Args>
class Callable {
 public:
  Callable() = default;

  template <class F>
    requires(!std::same_as<F, Callable> && std::invocable<F&, Args...>)
  Callable(F function)
      : target_(std::make_shared<F>(std::move(function))),
        invoke_([](void* target, Args... args) {
          static_cast<void>((*static_cast<F*>(target))(std::move(args)...));
        }),
        type_(&typeid(F)) {}

  void operator()(Args... args) const { invoke_(target_.get(), std::move(args)...); }
  explicit operator bool() const noexcept { return target_ != nullptr; }
  /// How many copies share it.
  long use_count() const noexcept { return target_.use_count(); }

  /// The wrapped callable if it is an `F`, else null.
  template <class F>
  F* target() const noexcept {
    return target_ && *type_ == typeid(F) ? static_cast<F*>(target_.get()) : nullptr;
  }

 private:
  std::shared_ptr<void> target_;
  void (*invoke_)(void*, Args...) = nullptr;
  const std::type_info* type_ = nullptr;
};

}  // namespace cupola
