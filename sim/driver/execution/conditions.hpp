#pragma once

#include <cuda.h>

#include <atomic>
#include <unordered_map>

namespace cupola::sim {

/// The values of an executable graph's conditions. The set is fixed before anything runs.
class ConditionValues {
 public:
  void declare(CUgraphConditionalHandle handle) { values_[handle]; }

  unsigned get(CUgraphConditionalHandle handle) const { return values_.at(handle); }

  /// False if the graph has no such condition.
  bool set(CUgraphConditionalHandle handle, unsigned value) {
    const auto found = values_.find(handle);
    if (found != values_.end()) found->second = value;
    return found != values_.end();
  }

 private:
  std::unordered_map<CUgraphConditionalHandle, std::atomic<unsigned>> values_;
};

}  // namespace cupola::sim
