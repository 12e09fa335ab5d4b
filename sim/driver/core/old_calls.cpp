// Deprecated calls that bindings such as PyCUDA still make, and calls that only tools notice.

#include "driver/code/code.hpp"

namespace cupola::sim {

extern "C" {

// These two affect only cuLaunchGrid, which is not simulated.
CUresult cuFuncSetBlockShape(CUfunction function, int /*x*/, int /*y*/, int /*z*/) {
  return call(__func__, [&] { lookup<Function>(function); });
}

CUresult cuFuncSetSharedSize(CUfunction function, unsigned /*bytes*/) {
  return call(__func__, [&] { lookup<Function>(function); });
}

// Without cuCtxAttach, a context has one user.
CUresult cuCtxDetach(CUcontext context) { return cuCtxDestroy_v2(context); }

CUresult cuCtxResetPersistingL2Cache() {
  return call(__func__, [] { current_context(); });
}

CUresult cuProfilerStart() {
  return call(__func__, [] { current_context(); });
}

CUresult cuProfilerStop() {
  return call(__func__, [] { current_context(); });
}

}  // extern "C"
}  // namespace cupola::sim
