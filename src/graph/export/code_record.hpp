#pragma once

#include <memory>
#include <span>
#include <string>

#include <cupola/code/object_code.hpp>

#include "api/driver.hpp"

namespace cupola::detail {

/// The cubin from which another library loaded `symbol` into `module`: one that was noted by
/// `record_code`, or one of `given`. Throws `ValueError` with the cause unless exactly one fits.
std::shared_ptr<const std::string> find_code(CUmodule module, const std::string& symbol,
                                             std::span<const ObjectCode> given);

}  // namespace cupola::detail
