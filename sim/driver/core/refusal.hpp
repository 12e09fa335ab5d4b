#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace cupola::sim {

/// Ends a call, or a piece of queued work, with an error. The reason goes to the driver's log.
class Refusal : public std::runtime_error {
 public:
  Refusal(CUresult code, const std::string& reason) : std::runtime_error(reason), code_(code) {}

  CUresult code() const { return code_; }

 private:
  CUresult code_;
};

[[noreturn]] void throw_refusal(CUresult code, fmt::string_view reason, fmt::format_args values);

template <class... Values>
[[noreturn]] void refuse(CUresult code, fmt::string_view reason, const Values&... values) {
  throw_refusal(code, reason, fmt::make_format_args(values...));
}

/// Refuses with CUDA_ERROR_INVALID_VALUE unless `condition` holds.
template <class... Values>
void require(bool condition, fmt::string_view reason, const Values&... values) {
  if (!condition) refuse(CUDA_ERROR_INVALID_VALUE, reason, values...);
}

inline void require_flags(uint64_t flags, uint64_t known) {
  require((flags & ~known) == 0, "the flags {:#x} are not valid here", flags);
}

/// What a pointer argument points to; refuses null.
template <class T>
T& deref(T* pointer) {
  if (pointer == nullptr) refuse(CUDA_ERROR_INVALID_VALUE, "a required pointer is null");
  return *pointer;
}

template <class T, class Value>
void set_if_wanted(T* result, const Value& value) {
  if (result != nullptr) *result = value;
}

/// The name of a result, or null if the driver has no such code.
const char* result_name(int code);

}  // namespace cupola::sim
