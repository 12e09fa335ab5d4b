#include <algorithm>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <cupola/device/resources.hpp>

#include "code/options.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(ContextOptionsLike, "cupola._options.ContextOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(SplitOptionsLike, "cupola._options.SMResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(QueueOptionsLike,
                  "cupola._options.WorkqueueResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(ScopeObject, "cupola.typing.WorkqueueSharingScopeType");

constexpr Choices kSharingScopes{"device_ctx", "green_ctx_balanced"};

struct DeviceResources {
  Context context;
};

/// One number for each group, from a sequence or from one for them all. None is 0.
std::vector<unsigned> number_of_each_group(nb::handle options, const char* name,
                                           std::size_t groups = 0) {
  const nb::object given = options.attr(name);
  const bool is_list = PySequence_Check(given.ptr()) != 0;
  std::vector<unsigned> numbers;
  for (const nb::handle item : is_list ? nb::tuple{given} : nb::make_tuple(given)) {
    int number = 0;
    if (item.is(Py_True)) {
      number = 1;
    } else if (!item.is_none() && !item.is(Py_False)) {
      read_option(item, name, number);
    }
    if (number < 0) throw ValueError(std::string{name} + " must not be negative");
    numbers.push_back(number);
  }
  if (is_list && groups != 0 && numbers.size() != groups)
    throw ValueError(std::string{name} + " must be one value, or have an entry for each count");
  return numbers;
}

auto split_sms(const SmResource& self, const SplitOptionsLike& given, bool dry_run) {
  const nb::object options = to_dataclass(given, "cupola._options", "SMResourceOptions");
  SmSplitOptions split{.counts = number_of_each_group(options, "count"), .dry_run = dry_run};
  const auto others = [&](const char* name) {
    return number_of_each_group(options, name, split.counts.size());
  };
  others("preferred_coscheduled_sm_count");  // A wish, which the default grants as far as can be.
  const auto together = others("coscheduled_sm_count");
  for (const unsigned count : together) {
    if (count != 0 && self.coscheduled_alignment() % count != 0)
      throw ValueError("coscheduled_sm_count must divide " +
                       std::to_string(self.coscheduled_alignment()));
  }
  const auto all = [](const std::vector<unsigned>& numbers, auto holds) {
    return std::ranges::all_of(numbers, holds);
  };
  split.ignore_coscheduling =
      all(together, [](unsigned count) { return count == 1 || count == 2; }) ||
      (all(together, std::logical_not{}) && all(others("backfill"), std::identity{}));
  return without_gil([&] { return self.split(split); });
}

void configure_queues(WorkqueueResource& self, const QueueOptionsLike& given) {
  const nb::object options = to_dataclass(given, "cupola._options", "WorkqueueResourceOptions");
  if (const nb::object scope = options.attr("sharing_scope"); !scope.is_none())
    self.set_sharing_scope(static_cast<WorkqueueResource::SharingScope>(
        read_choice(scope, "sharing_scope", kSharingScopes)));
  if (const nb::object limit = options.attr("concurrency_limit"); !limit.is_none())
    self.set_concurrency_limit(number_of_each_group(options, "concurrency_limit", 1)[0]);
}

Context create_context(Device self, const ContextOptionsLike& given) {
  if (given.is_none()) throw ValueError("a context needs ContextOptions with resources");
  const nb::object resources =
      to_dataclass(given, "cupola._options", "ContextOptions").attr("resources");
  if (resources.is_none()) throw ValueError("a context needs resources");
  GreenContextOptions options;
  for (const nb::handle resource : resources) {
    if (const auto* sms = instance_of<SmResource>(resource)) {
      if (sms->device() != self) throw ValueError("the SMResource is of another device");
      options.sms.push_back(*sms);
    } else if (const auto* queues = instance_of<WorkqueueResource>(resource)) {
      options.workqueue = *queues;
    } else {
      refuse_type("each resource", "an SMResource or a WorkqueueResource", resource);
    }
  }
  return without_gil([&] { return create_green_context(options); });
}

void bind_resource_kinds(nb::module_& module) {
  const auto address = [](const auto& self) { return std::uintptr_t(self.handle()); };
  nb::class_<SmResource> sms(module, "SMResource", nb::is_weak_referenceable(),
                             "Some of a device's multiprocessors.");
  refuse_construction(sms, "Use Device.resources.sm.");
  sms.def("split", split_sms, "options"_a, nb::kw_only(), "dry_run"_a = false,
          "Groups that share no SM, and what is left. A dry run gives only their sizes.")
      .def_prop_ro(
          "handle", [address](const SmResource& self) { return address(self); },
          "The address of its CUdevResource.")
      .def_prop_ro("sm_count", &SmResource::sm_count, "How many it has.")
      .def_prop_ro("min_partition_size", &SmResource::min_partition_size,
                   "The fewest that a group can have.")
      .def_prop_ro("coscheduled_alignment", &SmResource::coscheduled_alignment,
                   "What a group's count is rounded up to.")
      .def_prop_ro("flags", &SmResource::flags, "The driver's flags for these multiprocessors.")
      .def("__repr__", [](const SmResource& self) {
        return nb::str("<SMResource sm_count={}>").format(self.sm_count());
      });

  nb::class_<WorkqueueResource> queues(module, "WorkqueueResource", nb::is_weak_referenceable(),
                                       "How a context's streams share the device's work queues.");
  refuse_construction(queues, "Use Device.resources.workqueue.");
  queues
      .def("configure", configure_queues, "options"_a,
           "Change it, for contexts that are made of it later.")
      .def_prop_ro(
          "handle", [address](const WorkqueueResource& self) { return address(self); },
          "The address of its CUdevResource.")
      .def_prop_ro(
          "sharing_scope",
          [](const WorkqueueResource& self) {
            const char* name = std::data(kSharingScopes)[static_cast<int>(self.sharing_scope())];
            return ScopeObject{
                package_attribute("cupola.typing", "WorkqueueSharingScopeType")(name)};
          },
          "Whom the queues are shared with.")
      .def_prop_ro("concurrency_limit", &WorkqueueResource::concurrency_limit,
                   "How many streams are expected to have work at once.")
      .def_prop_ro(
          "device", [](const WorkqueueResource& self) { return device_object(self.device()); },
          "The device that the work queues belong to.");
}

}  // namespace

void bind_device_resources(nb::module_& module) {
  bind_resource_kinds(module);
  nb::class_<DeviceResources> resources(module, "DeviceResources", nb::is_weak_referenceable(),
                                        "The hardware that a context may use.");
  refuse_construction(resources, "Use Device.resources.");
  resources
      .def_prop_ro(
          "sm", [](const DeviceResources& self) { return SmResource::of(self.context); },
          kWithoutGil, "The multiprocessors that it may use.")
      .def_prop_ro(
          "workqueue",
          [](const DeviceResources& self) { return WorkqueueResource::of(self.context); },
          kWithoutGil, "Its work queues. This needs a driver for CUDA 13.1.");

  nb::borrow<nb::class_<Device>>(nb::type<Device>())
      .def("create_context", create_context, "options"_a = nb::none(),
           "A green context, whose kernels run on the given SMs alone.")
      .def_prop_ro(
          "resources", [](Device self) { return DeviceResources{self.context()}; }, kWithoutGil,
          "All of its hardware.");
  nb::borrow<nb::class_<Context>>(nb::type<Context>())
      .def_prop_ro(
          "is_green", [](const Context& self) { return !self.is_closed() && self.is_green(); },
          "Whether it has only a share of the device.")
      .def_prop_ro(
          "resources",
          [](const Context& self) {
            if (self.is_closed()) throw StateError("Context has been closed");
            return DeviceResources{self};
          },
          "The hardware that it may use.");
  nb::borrow<nb::class_<Stream>>(nb::type<Stream>())
      .def_prop_ro(
          "resources", [](const Stream& self) { return DeviceResources{self.context()}; },
          kWithoutGil, "The multiprocessors and work queues of the stream's context.");
}

}  // namespace cupola::python
