#pragma once

#include <memory>

#include <cupola/code/program_cache.hpp>

#include "core/binding.hpp"

namespace cupola::python {

/// The native cache behind a `ProgramCacheResource`, or an adaptor to any other mapping.
/// Null for None. The Python object must outlive the result.
std::shared_ptr<ProgramCache> to_cache(nb::handle cache);

}  // namespace cupola::python
