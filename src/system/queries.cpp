#include "system/reader.hpp"

namespace cupola::detail {

#define X(name, type, unit, cost, fields, style, description, ...) \
  std::optional<type> Reader::read_##name() {                      \
    [[maybe_unused]] const Nvml& api = nvml();                     \
    return convert<type>(__VA_ARGS__);                             \
  }
#include <cupola/system/queries.def>
#undef X

}  // namespace cupola::detail

namespace cupola::system {

#define X(name, type, ...) \
  std::optional<type> Device::name() const { return detail::Reader{*this}.read_##name(); }
#include <cupola/system/queries.def>
#undef X

std::span<const QueryInfo> queries() {
  static constexpr QueryInfo kQueries[] = {
#define X(name, type, unit, cost, fields, style, description, ...) \
  {Query::name, #name, Unit::unit, Cost::cost, description},
#include <cupola/system/queries.def>
#undef X
  };
  return kQueries;
}

}  // namespace cupola::system
