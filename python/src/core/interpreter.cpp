#include "core/interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include <cupola/core/error.hpp>
#include <cupola/core/lifetime.hpp>

namespace cupola::python {
namespace {

std::atomic<bool> interpreter_exiting{false};
thread_local bool is_exiting_thread = false;
/// How many `WithGil` are alive.
std::atomic<int> visits{0};
std::atomic<bool> releases_requested{false};
/// The only thread on which Python handles signals.
unsigned long main_thread = 0;

/// Lets other threads finish: one that is ended while it prints keeps the lock of `sys.stderr`.
void prepare_for_exit() {
  using namespace std::chrono_literals;
  const WithoutGil released;
  is_exiting_thread = true;
  begin_exit();
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  interpreter_exiting = true;
  while (visits > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

void take_gil_back(void* state) noexcept {
  run_python([state] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
}

struct DropReference {
  void operator()(const void* object) const noexcept {
    if (const WithGil gil; gil) {
      run_python([&] {
        Py_XDECREF(companion);
        Py_DECREF(static_cast<PyObject*>(const_cast<void*>(object)));
      });
    }
  }

  PyObject* companion;
};

/// One pending call serves any number of releases; the interpreter's queue is small.
void request_releases() {
  if (releases_requested.exchange(true)) return;
  const auto on_main_thread = [](void*) {
    releases_requested = false;
    run_deferred_releases();
    return 0;
  };
  if (Py_AddPendingCall(on_main_thread, nullptr) != 0) releases_requested = false;
}

nb::object error_class(const char* name) {
  return run_python(
      [name]() -> nb::object { return nb::module_::import_("cupola._errors").attr(name); });
}

void report_warning(const Warning& warning) {
  if (const WithGil gil; gil) {
    const nb::error_scope keep_current_error;
    const nb::object category = error_class("CUDAWarning");
    run_python([&] {
      if (PyErr_WarnFormat(category.ptr(), 1, "%s", warning.message.c_str()) != 0) {
        PyErr_WriteUnraisable(nullptr);
      }
    });
  }
}

template <class Kind>
bool is(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

nb::object exception_for(const Error& error) {
  const nb::str message = to_str(error.what());
  const auto builtin = [&](PyObject* type) { return nb::handle{type}(message); };
  if (is<TypeError>(error)) return builtin(PyExc_TypeError);
  if (is<ValueError>(error)) return builtin(PyExc_ValueError);
  if (is<OverflowError>(error)) return builtin(PyExc_OverflowError);
  if (is<NotImplementedError>(error)) return builtin(PyExc_NotImplementedError);
  constexpr int kNoSuchFunction = 500;
  if (stands_in_for_cuda_core && is<UnavailableError>(error) && error.code() == kNoSuchFunction)
    return builtin(PyExc_NotImplementedError);
  if (is<TimeoutError>(error)) return builtin(PyExc_TimeoutError);
  if (is<FileError>(error)) return nb::handle{PyExc_OSError}(error.code(), message);
  if (is<StateError>(error)) return builtin(PyExc_RuntimeError);

  const char* name = is<UnavailableError>(error)                ? "CUDAUnavailableError"
                     : is<OutOfMemoryError>(error)              ? "CUDAOutOfMemoryError"
                     : error.domain() == ErrorDomain::Nvrtc     ? "NVRTCError"
                     : error.domain() == ErrorDomain::NvJitLink ? "LinkerError"
                                                                : "CUDAError";
  const nb::object type =
      error.domain() == ErrorDomain::Nvml
          ? nb::module_::import_("cupola.system.exceptions").attr("error_class")(error.code())
          : error_class(name);
  nb::object exception = type(message);
  exception.attr("code") = error.code();
  exception.attr("call") = to_str(error.call());
  exception.attr("log") = to_str(error.log());
  return exception;
}

void raise_as_python(const Error& error) {
  const nb::object exception = exception_for(error);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

}  // namespace

/// `PyGILState_Check` always says yes once a subinterpreter has existed.
bool holds_gil() noexcept {
#if defined(Py_LIMITED_API)
  return PyThreadState_GetDict() != nullptr;
#elif PY_VERSION_HEX >= 0x030D0000
  return PyThreadState_GetUnchecked() != nullptr;
#else
  // Before 3.12 this is the state of whichever thread holds the GIL.
  const PyThreadState* current = _PyThreadState_UncheckedGet();
  return current && (PY_VERSION_HEX >= 0x030C0000 || current == PyGILState_GetThisThreadState());
#endif
}

bool is_exiting() noexcept { return interpreter_exiting; }

void park_if_ended() noexcept {
  if (!interpreter_exiting || Py_IsInitialized() || is_exiting_thread) return;
  while (true) ::pause();
}

WithoutGil::~WithoutGil() { take_gil_back(state_); }

WithGil::WithGil() noexcept {
  ++visits;
  if (interpreter_exiting) return;
  const bool is_new_thread = PyGILState_GetThisThreadState() == nullptr;
  state_ = run_python(PyGILState_Ensure);
  is_held_ = true;
  // Never undone, so that the driver's thread keeps its thread state from one callback to the next.
  if (is_new_thread) PyGILState_Ensure();
}

WithGil::~WithGil() {
  if (is_held_) {
    park_if_ended();
    PyGILState_Release(state_);
  }
  --visits;
}

Owner hold(nb::handle object, nb::handle companion) {
  if (!object || object.is_none()) return nullptr;
  return {object.inc_ref().ptr(), DropReference{companion.inc_ref().ptr()}};
}

nb::object held_object(const Owner& owner) {
  if (!std::get_deleter<DropReference>(owner)) return nb::none();
  return nb::borrow(static_cast<PyObject*>(const_cast<void*>(owner.get())));
}

void set_python_error() noexcept {
  park_if_ended();  // What was caught may be the end of this thread.
  try {
    try {
      throw;
    } catch (const Error& error) {
      run_python([&] { raise_as_python(error); });
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    const bool is_missing = error.type() == nb::exception_type::attribute_error;
    PyErr_SetString(is_missing ? PyExc_AttributeError : PyExc_RuntimeError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

nb::object to_python_exception(const std::exception_ptr& exception) {
  if (!exception) return nb::none();
  try {
    std::rethrow_exception(exception);
  } catch (...) {
    set_python_error();
  }
  return nb::borrow(nb::python_error{}.value());
}

nb::str to_str(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (!result) nb::raise_python_error();
  return nb::steal<nb::str>(result);
}

void call_reporting_errors(nb::handle function, nb::handle argument) noexcept {
  run_python([&] {
    PyObject* result = PyObject_CallFunctionObjArgs(function.ptr(), argument.ptr(), nullptr);
    if (!result) PyErr_WriteUnraisable(function.ptr());
    Py_XDECREF(result);
  });
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void embed_library() {
#ifdef NB_FREE_THREADED
  BindingsLock::object = nb::list{}.release().ptr();
#endif
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  set_embedding({
      .unlock = []() -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; },
      .relock = take_gil_back,
      .request_releases = request_releases,
      .is_interruptible = [] { return PyThread_get_thread_ident() == main_thread; },
      .check_interrupt =
          [] {
            if (const WithGil gil; gil) check_signals();
          },
  });
  set_warning_sink(report_warning);
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    park_if_ended();  // nanobind also catches the end of a thread, and passes it as null.
    try {
      std::rethrow_exception(exception);
    } catch (const Error&) {
      set_python_error();
    }
  });

  // Objects that are alive at exit are leaked on purpose.
  nb::set_leak_warnings(false);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(prepare_for_exit));
  pthread_atfork(nullptr, nullptr, [] { visits = 0; });
}

}  // namespace cupola::python
