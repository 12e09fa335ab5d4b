// The native side of cupola.checkpoint's steps and jobs, which Python dresses.

#include <nanobind/stl/vector.h>
#include <cupola/checkpoint/self.hpp>

#include "core/binding.hpp"

namespace cupola::python {
namespace {

using checkpoint::Process;
using std::chrono::milliseconds;
using UuidPairs = std::vector<std::vector<std::string>>;

checkpoint::GpuMapping to_gpu_mapping(const UuidPairs& pairs) {
  checkpoint::GpuMapping mapping;
  for (const auto& pair : pairs) {
    const Uuid from = Uuid::parse(pair.at(0));
    if (!mapping.emplace(from, Uuid::parse(pair.at(1))).second) {
      throw ValueError("gpu_mapping moves GPU " + from.str() + " twice");
    }
  }
  return mapping;
}

nb::tuple target_fields(const checkpoint::Target& target) {
  const nb::dict footprint;
  for (const auto& [gpu, bytes] : target.footprint) footprint[to_str(gpu.str())] = bytes;
  return nb::make_tuple(target.pid, to_str(target.name), to_string(target.state), footprint,
                        to_str(target.remark));
}

/// Gives the targets, and a `JobError`'s message and cause or else None twice.
template <class Verb>
AnyObject report_of(Verb verb) {
  const auto listed = [](const std::vector<checkpoint::Target>& targets) {
    nb::list list;
    for (const checkpoint::Target& target : targets) list.append(target_fields(target));
    return list;
  };
  try {
    return nb::object{nb::make_tuple(listed(without_gil(verb)), nb::none(), nb::none())};
  } catch (const checkpoint::JobError& error) {
    return nb::object{nb::make_tuple(listed(error.targets()), to_str(error.what()),
                                     to_python_exception(error.cause()))};
  }
}

void construct_job_options(checkpoint::JobOptions* self, bool tree, std::int64_t timeout_ms,
                           std::int64_t transfer_timeout_ms, const AnyObject& on_progress,
                           bool allow_sharing) {
  new (self)
      checkpoint::JobOptions{tree, milliseconds{timeout_ms}, milliseconds{transfer_timeout_ms}};
  self->allow_sharing = allow_sharing;
  self->check_interrupt = [] {
    if (const WithGil gil; gil) check_signals();
  };
  if (on_progress.is_none()) return;
  self->on_progress = [callback = hold(on_progress)](const auto& target, std::string_view step) {
    if (const WithGil gil; gil) held_object(callback)(target_fields(target), step);
  };
}

void bind_process_steps(nb::module_& module) {
  nb::class_<Process>(module, "CheckpointSteps")
      .def(nb::init<int>())
      .def(
          "state", [](const Process& self) { return to_string(self.state()); }, kWithoutGil)
      .def("restore_thread_id", &Process::restore_thread_id, kWithoutGil)
      .def(
          "lock",
          [](const Process& self, std::int64_t timeout) { self.lock(milliseconds{timeout}); },
          kWithoutGil)
      .def("checkpoint", &Process::checkpoint, kWithoutGil)
      .def(
          "restore",
          [](const Process& self, const UuidPairs& pairs) { self.restore(to_gpu_mapping(pairs)); },
          kWithoutGil)
      .def("unlock", &Process::unlock, kWithoutGil);
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  using checkpoint::JobOptions;
  using checkpoint::RestoreOptions;
  using Pids = std::vector<int>;
  bind_process_steps(module);
  nb::class_<JobOptions>(module, "JobOptions")
      .def("__init__", construct_job_options, "tree"_a, "timeout_ms"_a, "transfer_timeout_ms"_a,
           "on_progress"_a.none(), "allow_sharing"_a);
  nb::class_<RestoreOptions>(module, "RestoreOptions")
      .def("__init__",
           [](RestoreOptions* self, std::int64_t wait_ms, bool force, const UuidPairs& pairs) {
             new (self) RestoreOptions{milliseconds{wait_ms}, force, to_gpu_mapping(pairs)};
           });
  module.def("suspend_job", [](const Pids& pids, const JobOptions& options) {
    return report_of([&] { return checkpoint::suspend(pids, options); });
  });
  module.def("resume_job",
             [](const Pids& pids, const JobOptions& options, const RestoreOptions& restore) {
               return report_of([&] { return checkpoint::resume(pids, options, restore); });
             });
  module.def("job_status", [](const Pids& pids, const JobOptions& options) {
    return report_of([&] { return checkpoint::status(pids, options); });
  });
  module.def("suspend_self", checkpoint::suspend_self, kWithoutGil);
  module.def("resume_self", checkpoint::resume_self, kWithoutGil);
}

}  // namespace cupola::python
