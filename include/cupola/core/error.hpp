#pragma once

#include <exception>
#include <functional>
#include <stdexcept>
#include <string>

namespace cupola {

/// Whose numbering `Error::code()` follows.
enum class ErrorDomain { Cupola, Driver, Nvrtc, NvJitLink, Nvml, System };

struct ErrorDetails {
  ErrorDomain domain = ErrorDomain::Cupola;
  int code = 0;
  std::string call;
  std::string log;
  /// For a fault of the device, which every later call meets again: whether one has met it before.
  bool is_repeated_fault = false;
};

/// The base of everything Cupola throws. A call that throws has changed nothing.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorDetails details = {});
  ~Error() override;

  ErrorDomain domain() const noexcept { return details_.domain; }
  /// A `CUresult`, an `errno` and so on, as the domain says; 0 for Cupola's own refusals.
  int code() const noexcept { return details_.code; }
  /// The function that failed, such as "cuLaunchKernelEx".
  const std::string& call() const noexcept { return details_.call; }
  /// What the driver, compiler or linker said about it. It is part of `what()` too.
  const std::string& log() const noexcept { return details_.log; }
  const ErrorDetails& details() const noexcept { return details_; }

 private:
  ErrorDetails details_;
};

/// The wrong kind, or the wrong number, of arguments.
struct TypeError : Error {
  using Error::Error;
};

/// An argument of the right kind with a value that cannot be used.
struct ValueError : Error {
  using Error::Error;
};

/// A number that does not fit where it is going.
struct OverflowError : Error {
  using Error::Error;
};

/// The wrong moment: a closed object, a forked child, the inside of a host callback.
struct StateError : Error {
  using Error::Error;
};

/// A feature that Cupola does not have.
struct NotImplementedError : Error {
  using Error::Error;
};

/// A driver, a GPU or a compiler that this machine lacks.
struct UnavailableError : Error {
  using Error::Error;
};

struct OutOfMemoryError : Error {
  using Error::Error;
};

/// Code that did not compile or link; `log()` has the diagnostics.
struct CompileError : Error {
  using Error::Error;
};

/// Stored bytes that are damaged, too large, too new or of another kind.
struct FormatError : ValueError {
  using ValueError::ValueError;
};

/// A file that could not be read or written; `code()` is the `errno`.
struct FileError : Error {
  using Error::Error;
};

struct TimeoutError : Error {
  using Error::Error;
};

/// A failure with no caller to throw at: in a destructor, a callback or deferred clean-up.
struct Warning {
  std::string message;
  /// What a user's callback threw; null for Cupola's own failures.
  std::exception_ptr exception;
};

/// May be called on any thread, the driver's included, so it must not call CUDA.
using WarningSink = std::function<void(const Warning&)>;

/// Returns the sink it replaces. An empty one restores the default, which prints to stderr.
WarningSink set_warning_sink(WarningSink sink);

}  // namespace cupola
