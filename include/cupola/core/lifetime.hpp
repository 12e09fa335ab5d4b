#pragma once

namespace cupola {

/// Carries out every release that had to be put off, and unloads code that is no longer held.
///
/// Syncs and allocations do the first part by themselves, so this is only needed to get resources
/// back at a definite moment. Unloading code waits for the device.
void collect();

/// From now on, code whose handle has been read is never unloaded: that is left to whoever has the
/// handle, as clients of cuda.core expect.
void leave_exposed_code_loaded() noexcept;

/// What a language runtime with a global lock, such as Python, needs to tell the library.
struct Embedding {
  /// Gives up the lock, if this thread has it, before a destructor calls the driver.
  void* (*unlock)() = nullptr;
  /// Takes it back, given what `unlock` returned.
  void (*relock)(void*) = nullptr;
  /// Asks for a call of `run_deferred_releases` soon. Runs on any thread and must not block.
  void (*request_releases)() = nullptr;
  /// Whether this thread's waits can be interrupted, as by Ctrl-C. If so, a long one calls
  /// `check_interrupt` now and then, which throws to end it.
  bool (*is_interruptible)() = nullptr;
  void (*check_interrupt)() = nullptr;
};

/// To be called once, before the library is used.
void set_embedding(const Embedding& embedding) noexcept;

/// The part of `collect` that does not unload code.
void run_deferred_releases() noexcept;

/// Runs the notifications whose work has ended. From then on destructors leak, and callbacks are
/// not run; those that are running get two seconds to return. `exit` does this by itself.
void begin_exit() noexcept;

}  // namespace cupola
