#include <array>

#include <cupola/device/device.hpp>

#include "code/options.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

Stream create_stream_in(const Context& context, nb::handle options) {
  const StreamOptions chosen = read_stream_options(options);
  return without_gil([&] { return Stream{context, chosen}; });
}

Context context_of(Device device) {
  return without_gil([&] { return device.working_context(); });
}

Stream create_stream(Device self, const AnyObject& foreign, const StreamOptionsLike& options) {
  if (foreign.is_none()) return create_stream_in(context_of(self), options);
  if (!options.is_none()) throw ValueError("obj and options cannot both be specified");
  const Stream stream = StreamArgument{foreign};
  return without_gil([&] { return stream.on(self); });
}

std::optional<Context> set_current(Device self, const std::optional<Context>& context) {
  if (!context) {
    self.set_current();
    return std::nullopt;
  }
  return context->set_current();
}

void bind_properties(nb::module_& module) {
  nb::class_<DeviceProperties> properties(module, "DeviceProperties",
                                          "A device's attributes, asked of the driver when read.");
  refuse_construction(properties, "Use Device.properties.");
  const auto add = [&]<class Type>(const char* name, int number, Type) {
    properties.def_prop_ro(
        name, [number](const DeviceProperties& self) { return Type(self.query(number)); },
        "The driver's device attribute of this name.");
  };
#define X(name, type, number) add(#name, number, type{});
#include <cupola/device/properties.def>
#undef X
}

void bind_context(nb::module_& module) {
  nb::class_<Context> context(module, "Context", nb::is_weak_referenceable(), "A driver context.");
  refuse_construction(context, "Use Device.context or Stream.context.");
  define_handle(context);
  define_equality(context, [](const Context& self) { return self.handle(); });
  context
      .def(
          "create_stream",
          [](const Context& self, const StreamOptionsLike& options) {
            return create_stream_in(self, options);
          },
          "options"_a = nb::none(), "A new stream in this context.")
      .def_prop_ro(
          "_device_id", [](const Context& self) { return self.device().id(); }, kWithoutGil)
      .def("__repr__", repr_with_handle);
}

void bind_device_factories(nb::class_<Device>& device) {
  device
      .def("create_stream", create_stream, "obj"_a = nb::none(), "options"_a = nb::none(),
           "A new stream, or a wrapper of `obj`, which has `__cuda_stream__`.")
      .def(
          "create_event",
          [](Device self, const EventOptionsLike& options) {
            const EventOptions chosen = read_event_options(options);
            return without_gil([&] { return Event{self, chosen}; });
          },
          "options"_a = nb::none(), "A new event, not yet recorded.")
      .def(
          "allocate",
          [](Device self, const AddressLike& size, const StreamLike& stream) {
            const std::size_t bytes = to_size(size, "size");
            const StreamArgument on{stream};
            std::shared_ptr<MemoryResource> resource;
            Buffer buffer = without_gil([&] {
              resource = default_memory_resource(self);
              return resource->allocate(bytes, on);
            });
            return buffer_object(std::move(buffer), resource.get());
          },
          "size"_a, nb::kw_only(), "stream"_a, "A Buffer from the device's memory resource.")
      .def_prop_rw(
          "memory_resource",
          [](Device self) {
            return resource_object(without_gil([&] { return default_memory_resource(self); }));
          },
          [](Device self, const ResourceLike& resource) {
            auto native = to_resource(resource);
            without_gil([&] { set_default_memory_resource(self, std::move(native)); });
          },
          "What allocate() uses; at first, the device's pool.")
      .def_prop_ro("default_stream", Stream::default_for, kWithoutGil,
                   "The device's default stream.");
}

}  // namespace

DeviceObject device_object(Device device) {
  static std::array<PyObject*, 64> objects{};
  PyObject*& object = objects.at(device.id());
  if (!object) object = nb::cast(device).release().ptr();
  return nb::borrow(object);
}

Device to_device(nb::handle device) {
  if (const Device* given = instance_of<Device>(device)) return *given;
  if (device.is_none()) return without_gil(Device::current);
  int id = 0;
  read_option(device, "device_id", id);
  return without_gil([id] { return Device{id}; });
}

void bind_devices(nb::module_& module) {
  bind_properties(module);
  bind_context(module);

  nb::class_<Device> device(
      module, "Device", nb::is_weak_referenceable(), nb::is_final(),
      "One GPU; by default the current one. It need not be current to be used.");
  define_equality(device, [](Device self) { return self.id(); });
  bind_device_factories(device);
  device
      .def(nb::new_([](const DeviceLike& id) { return device_object(to_device(id)); }),
           "device_id"_a = nb::none())
      .def_static(
          "get_all_devices",
          [] {
            nb::list all;
            for (const Device each : without_gil(Device::all)) all.append(device_object(each));
            return nb::typed<nb::tuple, Device, nb::ellipsis>{nb::tuple{all}};
          },
          "Every device that CUDA shows.")
      .def("set_current", set_current, "ctx"_a = nb::none(), kWithoutGil,
           "Make the device's primary context current, or `ctx` and return the one it replaced.")
      .def("sync", &Device::sync, kWithoutGil, "Wait for all work on the device.")
      .def(
          "can_access_peer",
          [](Device self, const DeviceLike& peer) { return self.can_access_peer(to_device(peer)); },
          "peer"_a.none(), "Whether kernels here could reach the memory of `peer`.")
      .def(
          "to_system_device",
          [](Device self) {
            return package_attribute("cupola.system", "Device")("uuid"_a = self.uuid().str());
          },
          nb::sig("def to_system_device(self) -> cupola.system.Device"),
          "The same GPU as NVML sees it.")
      .def_prop_ro("device_id", &Device::id, "CUDA's ordinal.")
      .def_prop_ro("name", &Device::name, "The product's name.")
      .def_prop_ro(
          "uuid", [](Device self) { return self.uuid().str(); },
          "The device's UUID, with no GPU- prefix.")
      .def_prop_ro("pci_bus_id", &Device::pci_bus_id,
                   "The PCI address, as domain:bus:device.function.")
      .def_prop_ro("arch", &Device::arch, "The compute capability as in '90'.")
      .def_prop_ro(
          "compute_capability",
          [](Device self) {
            const auto [major, minor] = self.compute_capability();
            return AnyObject{
                package_attribute("cupola._records", "ComputeCapability")(major, minor)};
          },
          "A named tuple of major and minor.")
      .def_prop_ro(
          "memory_usage",
          [](Device self) {
            const auto [free, total] = without_gil([&] { return self.memory_usage(); });
            return AnyObject{package_attribute("cupola._records", "MemoryUsage")(free, total)};
          },
          "A named tuple of its free and total bytes.")
      .def_prop_ro("properties", &Device::properties, "All the driver's attributes of the device.")
      .def_prop_ro("context", &Device::working_context, kWithoutGil,
                   "The primary context, or a green one of this device if that is current.")
      .def("__int__", &Device::id)
      .def(
          "__reduce__",
          [](Device self) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.id())); })
      .def("__repr__",
           [](Device self) { return nb::str("<Device {} ({})>").format(self.id(), self.name()); });
}

}  // namespace cupola::python
