#pragma once

#include <cupola/launch/module.hpp>

#include "core/binding.hpp"

namespace cupola::python {

struct FunctionObject : Function {
  /// The newest `BoundFunction` of a plain grid and block, since loops tend to repeat one.
  nb::object last_bound{};
};

/// `ops.scale[grid, block]`. It never changes.
struct BoundFunction {
  Function function;
  LaunchConfig config;
  /// Empty to follow the arrays.
  std::optional<Stream> stream;
};

/// While it lives, this thread's calls that name no stream go to this one.
class DefaultStreamScope {
 public:
  explicit DefaultStreamScope(const Stream& stream) : outer_(std::exchange(current, &stream)) {}
  DefaultStreamScope(const DefaultStreamScope&) = delete;
  ~DefaultStreamScope() { current = outer_; }

  static inline thread_local const Stream* current = nullptr;

 private:
  const Stream* outer_;
};

/// For what is given in place of a `Kernel`. A `Function` is easily mistaken for one.
[[noreturn]] void refuse_as_kernel(nb::handle given);

/// From the arguments of `cupola.load`.
ModuleOptions read_module_options(nb::handle options, nb::handle instantiate, nb::handle cache);

void bind_module(nb::module_& module);
void bind_tuning(nb::module_& module);

}  // namespace cupola::python
