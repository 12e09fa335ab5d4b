#include <cupola/core/dtype.hpp>

#include <algorithm>
#include <array>

namespace cupola {
namespace {

constexpr std::array<std::string_view, 16> kDTypeNames{
    "unknown", "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",
    "uint32",  "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

}  // namespace

std::string_view to_string(DType type) { return kDTypeNames.at(static_cast<std::size_t>(type)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto found = std::find(kDTypeNames.begin() + 1, kDTypeNames.end(), name);
  if (found == kDTypeNames.end()) return std::nullopt;
  return static_cast<DType>(found - kDTypeNames.begin());
}

}  // namespace cupola
