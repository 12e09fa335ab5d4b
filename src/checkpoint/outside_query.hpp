#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.hpp"

namespace cupola::detail {

/// A question to NVML, put by a child process: `cupola query`, or else nvidia-smi.
class OutsideQuery {
 public:
  /// Starts it. `question` is a flag such as "--query-gpu=uuid".
  explicit OutsideQuery(const char* question);
  OutsideQuery(const OutsideQuery&) = delete;
  ~OutsideQuery();

  /// Its lines, without units. None if it could not be started, or did not end in time.
  std::vector<std::string> lines(std::chrono::milliseconds limit) const;

 private:
  int child_ = 0;
  std::optional<Descriptor> output_;
};

}  // namespace cupola::detail
