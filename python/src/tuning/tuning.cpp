// The native half of cupola.benchmark and cupola.tune; _tuning.py gives them their signatures.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <cupola/tuning.hpp>

#include "code/options.hpp"
#include "launch/arguments.hpp"
#include "launch/module.hpp"

namespace cupola::python {
namespace {

using Parameters = std::vector<std::pair<std::string, std::vector<TuneValue>>>;

/// Calls Python from a library call that runs without the GIL.
template <class Call>
auto with_gil(Call call) {
  const WithGil gil;
  if (!gil) throw StateError("the interpreter is exiting");
  return run_python(call);
}

Enqueue enqueue_with(nb::handle function) {
  if (function.is_none()) return {};
  return [function](const Stream& stream) {
    const DefaultStreamScope scope{stream};
    with_gil([&] { function(); });
  };
}

nb::dict to_dict(const Variant& variant) {
  nb::dict values;
  for (const auto& [name, value] : variant.values) values[to_str(name)] = value;
  return values;
}

std::vector<TuneParameter> to_parameters(const Parameters& given) {
  std::vector<TuneParameter> parameters;
  for (const auto& [name, values] : given) parameters.push_back({name, values});
  return parameters;
}

AnyObject run_benchmark(const AnyObject& call, const Stream& stream, bool cold_cache,
                        std::optional<int> samples, const AnyObject& prepare) {
  const Timing timing = without_gil([&] {
    return benchmark(
        stream, enqueue_with(call),
        {.cold_cache = cold_cache, .samples = samples, .prepare = enqueue_with(prepare)});
  });
  return nb::object{nb::make_tuple(timing.median_us(), timing.spread_us(),
                                   nb::tuple{nb::cast(timing.samples_us)},
                                   timing.calls_per_sample)};
}

AnyObject run_tuning(const AnyObject& program, const std::string& kernel, const nb::args& objects,
                     const Stream& stream, const Parameters& values, const Parameters& macros,
                     const AnyObject& config, const AnyObject& constraint,
                     const AnyObject& reference, std::vector<std::size_t> checked,
                     std::optional<double> rtol, std::optional<double> atol, bool cold_cache,
                     std::optional<std::string> key, const AnyObject& cache,
                     std::optional<bool> progress) {
  const auto [source, compile_options] = program_with_options(program);
  TuneOptions options{
      .values = to_parameters(values),
      .macros = to_parameters(macros),
      .config =
          [&](const Variant& variant) {
            return with_gil([&] { return nb::cast<LaunchConfig>(config(to_dict(variant))); });
          },
      .constraint =
          [&](const Variant& variant) {
            return with_gil([&] { return bool{nb::bool_{constraint(to_dict(variant))}}; });
          },
      .checked = std::move(checked),
      .rtol = rtol,
      .atol = atol,
      .cold_cache = cold_cache,
      .key = std::move(key),
      .module = read_module_options(nb::none(), nb::tuple{}, cache),
      .show_progress = progress,
      .on_progress = [] { with_gil(check_signals); }};
  options.module.compile = compile_options;
  if (!reference.is_none()) options.reference = [&] { with_gil([&] { reference(); }); };

  const PythonArguments arguments{kernel, items_of(objects), &stream};
  const TuneResult result = without_gil(
      [&, &given = source] { return tune(given, kernel, arguments.view(), stream, options); });
  const Function winner =
      without_gil([&] { return Module{*result.kernel.code()}[result.kernel.signature().symbol]; });
  return nb::object{nb::make_tuple(FunctionObject{winner}, result.kernel, result.config,
                                   to_str(result.json()), to_str(result.table()),
                                   to_str(result.plot()))};
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("run_benchmark", run_benchmark, "call"_a, "stream"_a, "cold_cache"_a,
             "samples"_a.none(), "prepare"_a.none());
  module.def("run_tuning", run_tuning, "program"_a, "kernel"_a, "arguments"_a, nb::kw_only(),
             "stream"_a, "values"_a, "macros"_a, "config"_a, "constraint"_a, "reference"_a.none(),
             "checked"_a, "rtol"_a.none(), "atol"_a.none(), "cold_cache"_a, "key"_a.none(),
             "cache"_a.none(), "progress"_a.none());
  module.def("device_of_arrays", [](const nb::args& objects) {
    const PythonArguments arguments{"tune", items_of(objects)};
    return device_object(without_gil([&] { return device_of(arguments.view()); }));
  });
}

}  // namespace cupola::python
