#include <cupola/memory/virtual_memory_resource.hpp>

#include "code/options.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(VirtualConfig, "cupola._options.VirtualMemoryResourceOptions");
CUPOLA_LOOSE_TYPE(VirtualConfigLike,
                  "cupola._options.VirtualMemoryResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(MaybeDevice, "cupola._core.Device | None");

VirtualConfig to_config(nb::handle given) {
  return to_dataclass(given, "cupola._options", "VirtualMemoryResourceOptions");
}

/// None is a choice of its own for some of these fields, so `read_options` would not do.
VirtualMemoryResourceOptions read_config(const VirtualConfig& config) {
  VirtualMemoryResourceOptions options;
  const auto choose = [&]<class Enum>(const char* name, Enum& field, Choices choices) {
    field = static_cast<Enum>(read_choice(config.attr(name), name, choices));
  };
  const auto read = [&](const char* name, auto& field) {
    if (const nb::object value = config.attr(name); !value.is_none())
      read_option(value, name, field);
  };
  choose("allocation_type", options.allocation_type, {"pinned", "managed"});
  choose("location_type", options.location_type,
         {"device", "host", "host_numa", "host_numa_current"});
  choose("handle_type", options.handle_type, {nullptr, "posix_fd", "win32_kmt", "fabric"});
  choose("granularity", options.granularity, {"minimum", "recommended"});
  choose("self_access", options.self_access, {nullptr, "r", "rw"});
  choose("peer_access", options.peer_access, {nullptr, "r", "rw"});
  read("gpu_direct_rdma", options.gpu_direct_rdma);
  read("addr_hint", options.addr_hint);
  read("addr_align", options.addr_align);
  read("numa_id", options.numa_id);
  if (stands_in_for_cuda_core && options.location_type == VirtualMemoryLocationType::HostNuma &&
      !options.numa_id)
    throw ValueError("the location_type host_numa needs a numa_id");
  for (const nb::handle peer : config.attr("peers")) options.peers.push_back(to_named_device(peer));
  return options;
}

/// Keeps the options as they were given, to hand back.
struct ConfiguredVirtualMemory final : VirtualMemoryResource {
  ConfiguredVirtualMemory(Device device, VirtualMemoryResourceOptions options, Owner given)
      : VirtualMemoryResource(device, std::move(options)), config(std::move(given)) {}

  Owner config;
};

using VirtualResource = ResourceObject<ConfiguredVirtualMemory>;

Stream stream_for(const VirtualMemoryResource& resource, nb::handle stream) {
  if (!stream.is_none()) return StreamArgument{stream};
  return without_gil([&] { return Stream::default_for(resource.device()); });
}

VirtualMemoryBuffer allocate_virtual(const VirtualResource& self, const AddressLike& size,
                                     const StreamLike& stream, const AddressLike& reserve) {
  const auto resource = self.as<VirtualMemoryResource>();
  const Stream on = stream_for(*resource, stream);
  if (reserve.is_none()) return VirtualMemoryBuffer{allocate_from(self, size, on)};
  const std::size_t bytes = to_size(size, "size");
  const std::size_t reserved = to_size(reserve, "reserve");
  return VirtualMemoryBuffer{without_gil([&] { return resource->allocate(bytes, on, reserved); })};
}

VirtualMemoryBuffer grow_buffer(const VirtualResource& self, const Buffer& buffer,
                                const AddressLike& new_size, const VirtualConfigLike& config) {
  const auto resource = self.as<VirtualMemoryResource>();
  const std::size_t bytes = to_size(new_size, "new_size");
  const auto options = config.is_none() ? resource->options() : read_config(to_config(config));
  return VirtualMemoryBuffer{
      without_gil([&] { return resource->modify_allocation(buffer, bytes, options); })};
}

}  // namespace

bool is_virtual_memory(const MemoryResource& resource) {
  return typeid(resource) == typeid(ConfiguredVirtualMemory);
}

void bind_virtual_memory(nb::module_& module) {
  nb::class_<VirtualMemoryBuffer, Buffer> buffer(
      module, "VirtualMemoryBuffer",
      "A Buffer of a VirtualMemoryResource. Unmapping it waits for its deallocation stream.");
  refuse_construction(buffer, "Use VirtualMemoryResource.");

  bind_resource<ConfiguredVirtualMemory>(
      module, "VirtualMemoryResource",
      "Memory whose buffers can grow without being copied, and can be shared one by one.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<VirtualResource> self, const DeviceLike& device,
             const VirtualConfigLike& given) {
            const VirtualConfig config = to_config(given);
            construct_resource(self, to_device(device), read_config(config), hold(config));
          },
          "device_id"_a, "config"_a = nb::none())
      .def("allocate", allocate_virtual, "size"_a, nb::kw_only(), "stream"_a = nb::none(),
           "reserve"_a = nb::none(),
           "A new buffer, usable at once, with its size rounded up to the granularity.\n\n"
           "It can grow in place to `reserve` bytes: by default four times its size, or 1 GiB.")
      .def(
          "deallocate",
          [](const VirtualResource& self, const AddressLike& pointer, std::size_t size,
             const StreamLike& stream) {
            deallocate_to(self, pointer, size, stream_for(self.typed(), stream));
          },
          "ptr"_a, "size"_a, nb::kw_only(), "stream"_a = nb::none(),
          "Free memory of this resource that no Buffer owns.")
      .def("modify_allocation", grow_buffer, "buf"_a, "new_size"_a, "config"_a = nb::none(),
           "A buffer of at least `new_size` bytes that starts with the very memory of `buf`.\n\n"
           "`buf` stays valid. The address is the same if there is room after it. `config` applies "
           "to the memory that is added.")
      .def_prop_ro(
          "device",
          [](const VirtualResource& self) -> MaybeDevice {
            if (self.typed().device_id() < 0) return nb::object{nb::none()};
            return nb::object{device_object(self.typed().device())};
          },
          "The Device that its memory is on; None for the host.")
      .def_prop_ro("_owner",
                   [](const VirtualResource& self) { return device_object(self.typed().device()); })
      .def_prop_ro(
          "config",
          [](const VirtualResource& self) {
            return VirtualConfig{held_object(self.typed().config)};
          },
          "The options that it was made with. Changing them has no effect.")
      .def_prop_ro(
          "is_ipc_enabled",
          [](const VirtualResource& self) { return self.native && self.typed().is_ipc_enabled(); },
          "Whether its buffers can be shared.")
      .def("__reduce__",
           [](nb::handle self) { return reduce_shared("reduce_virtual_resource", self); })
      .def("__repr__", [](nb::pointer_and_handle<VirtualResource> self) {
        if (!self.p->native) return nb::str("<VirtualMemoryResource closed>");
        return nb::str("<VirtualMemoryResource device={}>").format(self.h.attr("device"));
      });
}

}  // namespace cupola::python
