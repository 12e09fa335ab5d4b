#pragma once

#include <string_view>

#include <nanobind/nanobind.h>
#include <cupola/core/handle.hpp>

/// The GIL, references that cross threads, and exceptions that cross languages.
namespace cupola::python {

namespace nb = nanobind;

/// During exit, Python ends any other thread that asks for the GIL by unwinding its stack, which
/// would abort the process. This puts such a thread to sleep for good, and does nothing to others.
void park_if_ended() noexcept;

/// For a call that runs Python code. It needs a frame of its own, since a `noexcept` one aborts
/// before it runs any destructor.
template <class Call>
[[gnu::noinline]] auto run_python(Call call) {
  struct Guard {
    ~Guard() { park_if_ended(); }
  } const guard;
  return call();
}

/// Whether `cuda.core` means Cupola, which then follows it where the two differ by choice. Guarded
/// by the GIL.
inline bool stands_in_for_cuda_core = false;

/// On free-threaded Python, the lock that stands in for the GIL among the bindings: whatever is
/// "guarded by the GIL" is guarded by this. Every call from Python takes it. As a critical section,
/// it is let go wherever the GIL would be, so driver calls run side by side and it cannot deadlock.
class [[maybe_unused]] BindingsLock {
 public:
#ifdef NB_FREE_THREADED
  BindingsLock() noexcept { PyCriticalSection_Begin(&section_, object); }
  BindingsLock(const BindingsLock&) = delete;
  ~BindingsLock() { PyCriticalSection_End(&section_); }

  static inline PyObject* object = nullptr;

 private:
  PyCriticalSection section_;
#endif
};

bool holds_gil() noexcept;
/// From Cupola's own `atexit` handler on.
bool is_exiting() noexcept;

/// Releases the GIL. Unlike nanobind's guard, it survives a daemon thread's return during exit.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

inline constexpr nb::call_guard<WithoutGil> kWithoutGil{};

template <class Call>
auto without_gil(Call&& call) {
  const WithoutGil released;
  return call();
}

/// Takes the GIL on any thread. False once the interpreter is exiting: touch nothing then.
class WithGil {
 public:
  WithGil() noexcept;
  WithGil(const WithGil&) = delete;
  ~WithGil();

  explicit operator bool() const noexcept { return is_held_; }

 private:
  PyGILState_STATE state_{};
  bool is_held_ = false;
};

/// A reference that the library may drop on any thread, with or without the GIL. Null for None.
/// `companion` is kept alive with it.
Owner hold(nb::handle object, nb::handle companion = {});
/// The object behind such a reference; None for any other owner.
nb::object held_object(const Owner& owner);

/// Inside a catch block: makes the exception Python's current error.
void set_python_error() noexcept;
/// The Python exception for a C++ one; None for null.
nb::object to_python_exception(const std::exception_ptr& exception);

/// Text from a compiler or a file, which need not be UTF-8.
nb::str to_str(std::string_view text);

/// Calls `function`, and hands what it raises to `sys.unraisablehook`.
void call_reporting_errors(nb::handle function, nb::handle argument = {}) noexcept;

/// Throws `KeyboardInterrupt`, or whatever a signal handler raised. Needs the GIL.
void check_signals();

/// Ties the library's warnings, releases and exit to the interpreter's.
void embed_library();

}  // namespace cupola::python
