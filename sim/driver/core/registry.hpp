// Handles are serial numbers, shared by all kinds and never used twice. So a stale handle, or one
// of another kind, is always detected, and nothing is kept of a destroyed object.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/core/call.hpp"

namespace cupola::sim {

uintptr_t next_handle();
[[noreturn]] void refuse_handle(CUresult code, const char* kind, const void* handle);

/// The live objects of one kind. `T` has a `handle`, a `kKind` to name it by and the `kBadHandle`
/// that the driver answers to an invalid one.
template <class T>
class Registry {
 public:
  using Handle = decltype(T::handle);

  /// Gives `object` its handle, unless it has one.
  const std::shared_ptr<T>& add(T object) {
    if (object.handle == nullptr) object.handle = reinterpret_cast<Handle>(next_handle());
    auto shared = std::make_shared<T>(std::move(object));
    const Handle handle = shared->handle;
    return objects_[handle] = std::move(shared);
  }

  std::shared_ptr<T> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found != objects_.end() ? found->second : nullptr;
  }

  std::shared_ptr<T> get(Handle handle) const {
    auto object = find(handle);
    if (!object) refuse_handle(T::kBadHandle, T::kKind, handle);
    return object;
  }

  void remove(Handle handle) { objects_.erase(handle); }

  template <class Predicate>
  std::vector<std::shared_ptr<T>> select(Predicate matches) const {
    std::vector<std::shared_ptr<T>> selected;
    for (const auto& [handle, object] : objects_) {
      if (matches(*object)) selected.push_back(object);
    }
    return selected;
  }

  long size() const { return static_cast<long>(objects_.size()); }

  template <class Predicate>
  long count(Predicate matches) const {
    return static_cast<long>(select(matches).size());
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
};

template <class T>
Registry<T>& registry() {
  return immortal<Registry<T>>();
}

/// The object behind `handle`; refuses a null or stale one.
template <class T>
std::shared_ptr<T> lookup(decltype(T::handle) handle) {
  return registry<T>().get(handle);
}

}  // namespace cupola::sim
