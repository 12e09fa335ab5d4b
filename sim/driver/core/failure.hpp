// Failures on request, so that a program's error paths can be tested.
#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

namespace cupola::sim {

struct Failure {
  std::string function;  ///< A plain name, or "*".
  unsigned calls_left = 1;
  CUresult code = CUDA_ERROR_UNKNOWN;
};

void arm_failure(Failure failure);

/// Counts a call of the exported function `symbol`, and refuses it if its turn has come.
void fail_if_armed(std::string_view symbol);

}  // namespace cupola::sim
