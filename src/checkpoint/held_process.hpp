#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.hpp"

namespace cupola::detail {

/// What tells a process from every other that has had, or will have, its pid.
struct ProcessFacts {
  int pid = 0;
  int parent = 0;
  std::string name;
  unsigned long long start_time = 0;

  /// Empty if there is no such process, or it is a zombie.
  static std::optional<ProcessFacts> of(int pid);
};

/// Their children, those of the children, and so on; parents first.
std::vector<ProcessFacts> descendants_of(const std::vector<int>& pids);

/// A process of the operating system, which is not mistaken for a later one with its pid.
class HeldProcess {
 public:
  explicit HeldProcess(ProcessFacts facts);

  const ProcessFacts& facts() const { return facts_; }
  bool is_alive() const;
  /// The pid of its process, which differs from its own if it is only a thread.
  int thread_group() const;
  /// Whether it has a CUDA driver loaded. Throws `FileError` if the caller may not inspect it.
  bool has_driver() const;
  /// What shows that it shares GPU memory or events with another process, if anything does.
  std::optional<std::string> sign_of_sharing() const;

 private:
  ProcessFacts facts_;
  Descriptor pidfd_;
};

}  // namespace cupola::detail
