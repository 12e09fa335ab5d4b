#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace cupola::system {

/// A row of `queries.def`, for choosing among them at run time.
enum class Query {
#define X(name, ...) name,
#include <cupola/system/queries.def>
#undef X
};

enum class Unit {
  Label,   ///< It names something, and measures nothing.
  Number,  ///< A plain quantity, or a truth value.
  Events,  ///< A count that only grows.
  Bytes,
  Percent,
  Celsius,
  Megahertz,
  Milliwatts,
  Millijoules,
  KilobytesPerSecond,
  Milliseconds,
  Nanoseconds,  ///< A time that only grows.
};

/// A snapshot takes the quick queries unless it names others. Rare ones interest few people.
enum class Cost { Quick, Slow, Rare };

struct QueryInfo {
  Query query;
  std::string_view name;
  Unit unit;
  Cost cost;
  std::string_view description;
};

/// Every query, in the order of `Query`.
std::span<const QueryInfo> queries();

/// The answer to any query. `std::monostate` is none.
using Reading = std::variant<std::monostate, bool, std::int64_t, std::string>;

}  // namespace cupola::system
