#pragma once

namespace cupola::detail {

/// An NVTX range in the domain "Cupola". With no profiler attached it costs a test of one flag.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* action, const char* subject = nullptr) noexcept {
    if (is_profiled) [[unlikely]] {
      push(action, subject);
    }
  }
  ProfilerRange(const ProfilerRange&) = delete;
  ~ProfilerRange() {
    if (is_profiled) [[unlikely]] {
      pop();
    }
  }

 private:
  static void push(const char* action, const char* subject) noexcept;
  static void pop() noexcept;

  static const bool is_profiled;
};

}  // namespace cupola::detail
