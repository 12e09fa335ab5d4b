#include "forwarding.hpp"
#include "runtime/call.hpp"

#define X(name, driver_function, arity)                                               \
  extern "C" cudaError_t name(CUPOLA_EACH_##arity(CUPOLA_PARAMETER, name)) {          \
    return cupola::sim::runtime::forward(driver_function,                             \
                                         CUPOLA_EACH_##arity(CUPOLA_ARGUMENT, name)); \
  }
#include "runtime/forwarded.def"
#undef X
