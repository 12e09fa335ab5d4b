#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <cupola/core/callable.hpp>
#include <cupola/device/stream.hpp>
#include <cupola/memory/buffer.hpp>

namespace cupola {

/// Runs on a thread of the driver's, where Cupola refuses every call that would reach CUDA.
/// What it throws goes to the warning sink, and later work still runs.
using HostCallback = Callable<>;

/// A C function and its argument, usable as a `HostCallback`.
struct HostFunction {
  /// Passes `user_data` as it is; `owner` is kept alive with the callback.
  HostFunction(void (*function)(void*), void* user_data, Owner owner = {});
  /// Passes the address of a private copy of `user_data`, or null if that is empty.
  HostFunction(void (*function)(void*), std::span<const std::byte> user_data, Owner owner = {});

  void operator()() const { function_(user_data_); }

 private:
  void (*function_)(void*);
  void* user_data_;
  Owner copy_;
  Owner owner_;
};

/// Runs `callback` once, after the stream's earlier work and before its later work, unless the
/// context faults first. Either way it is destroyed afterwards, and not on the driver's thread.
///
/// On a capturing stream, whoever's capture it is, it becomes a node and runs in every launch.
void host_launch(const Stream& stream, HostCallback callback);

/// A callable that fits in the one word that the driver carries for a callback, such as a lambda
/// that captures one reference. It needs no allocation, and no record of when to destroy it.
class WordCallback {
 public:
  template <class F>
  static constexpr bool kHolds = std::is_class_v<F> && std::is_trivially_copyable_v<F> &&
                                 sizeof(F) <= sizeof(void*) && std::invocable<F&>;

  template <class F>
    requires kHolds<F>
  explicit WordCallback(const F& function) : entry_([](void* word) { run(invoke<F>, word); }) {
    if constexpr (!std::is_empty_v<F>) std::memcpy(&word_, &function, sizeof function);
  }

  /// As `host_launch`.
  void launch(const Stream& stream) const;

 private:
  template <class F>
  static void invoke(void* word) {
    struct Bytes {
      std::byte all[sizeof(F)];
    } bytes;
    std::memcpy(&bytes, &word, sizeof bytes);
    auto function = std::bit_cast<F>(bytes);
    static_cast<void>(function());
  }
  static void run(void (*invoke)(void*), void* word) noexcept;

  void (*entry_)(void*);
  void* word_ = nullptr;
};

template <class F>
  requires WordCallback::kHolds<F>
void host_launch(const Stream& stream, F callback) {
  WordCallback{callback}.launch(stream);
}

inline void host_launch(const Stream& stream, void (*function)(void*), void* user_data) {
  host_launch(stream, HostFunction{function, user_data});
}

/// The argument of `host_copy`.
struct HostCopyArgs {
  void* dst;
  const void* src;
  std::size_t nbytes;
};

/// A `HostFunction` that copies between two places in host memory.
void host_copy(void* args) noexcept;

/// One side of such a copy. A bare address has no size to check.
struct HostCopyOperand {
  HostCopyOperand(std::uintptr_t start, std::size_t extent = SIZE_MAX)
      : address(start), size(extent) {}
  HostCopyOperand(std::span<const std::byte> bytes)
      : HostCopyOperand(reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()) {}
  /// Throws unless the host can reach it. Borrowed memory is taken on trust.
  HostCopyOperand(const Buffer& buffer);

  std::uintptr_t address;
  std::size_t size;
};

/// Checks sizes, null addresses and overlap. Calls no CUDA, and keeps neither side alive.
HostCopyArgs pack_host_copy_args(HostCopyOperand dst, HostCopyOperand src, std::size_t nbytes);

}  // namespace cupola
