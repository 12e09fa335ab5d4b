#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <cupola/launch/module.hpp>
#include <cupola/tuning/benchmark.hpp>

namespace cupola {

/// A number, or text such as the name of a type.
using TuneValue = std::variant<std::int64_t, std::string>;

struct TuneParameter {
  std::string name;
  std::vector<TuneValue> values;
};

/// One value for each parameter.
struct Variant {
  /// Throws `ValueError` unless the parameter has a number.
  std::int64_t operator[](std::string_view name) const;
  /// As in "TILE=32 UNROLL=4".
  std::string describe() const;

  std::vector<std::pair<std::string, TuneValue>> values;
};

struct TuneOptions {
  /// For the kernel's name, as in "gemm<{TILE}>", and for the shape of the launch.
  std::vector<TuneParameter> values{};
  /// Like `values`, but each is also defined as a macro.
  std::vector<TuneParameter> macros{};
  std::function<LaunchConfig(const Variant&)> config{};
  /// Variants for which this is false are left out.
  std::function<bool(const Variant&)> constraint{};

  /// Writes the right results into the arguments. Without it, all variants must agree.
  std::function<void()> reference{};
  /// The positions of the arguments to compare, from 0; by default all that are memory.
  std::vector<std::size_t> checked{};
  /// Floating-point results may differ by `atol + rtol * |expected|`. By default `rtol` suits the
  /// element type, and `atol` is `rtol` times the mean magnitude.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  bool cold_cache = false;

  /// The winner is remembered in `module.cache` by GPU, code, variants, argument types and this. By
  /// default it is the sizes of the arguments.
  std::optional<std::string> key{};
  ModuleOptions module{};
  /// A line on stderr; by default, only if that is a terminal.
  std::optional<bool> show_progress{};
  /// Called several times a second. Throwing ends the search.
  std::function<void()> on_progress{};
};

struct TuneRow {
  enum class Status : std::uint8_t { Timed, DidNotCompile, DidNotLaunch, WrongResult };

  Variant variant;
  Status status = Status::Timed;
  /// Why it was not timed.
  std::string reason{};
  double median_us = 0;
  double spread_us = 0;
};

/// "timed", "did not compile", "did not launch" or "wrong result".
std::string_view to_string(TuneRow::Status status);

struct TuneResult {
  const Variant& best() const { return rows.front().variant; }
  std::string table() const;
  std::string json() const;
  /// A bar for each of the fastest variants, as SVG.
  std::string plot() const;

  /// The winner, with the shape of its launch.
  Kernel kernel;
  LaunchConfig config;
  /// Fastest first, and then those that failed. If the winner was remembered, only that.
  std::vector<TuneRow> rows;
  bool was_remembered = false;
};

/// Finds the fastest variant of a kernel whose results are right. Compiling overlaps measuring, and
/// the arguments are left as they were. Throws `ValueError`, with the table, if no variant is
/// right.
///
///     const cupola::Argument arguments[] = {x, 2.0f, n};
///     auto best = cupola::tune(program, "scale<{UNROLL}>", {arguments}, stream, {
///         .values = {{"UNROLL", {1, 2, 4}}, {"BLOCK", {128, 256}}},
///         .config = [&](auto& v) { return LaunchConfig::cover(n / v["UNROLL"], v["BLOCK"]); }});
TuneResult tune(const Program& program, std::string_view kernel, Arguments arguments,
                const Stream& stream, const TuneOptions& options);

}  // namespace cupola
