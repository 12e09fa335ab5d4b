#include <nanobind/stl/vector.h>
#include <cupola/memory/device_memory_resource.hpp>
#include <cupola/memory/managed_memory_resource.hpp>
#include <cupola/memory/pinned_memory_resource.hpp>

#include "code/options.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(DevicePoolOptionsLike,
                  "cupola._options.DeviceMemoryResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(PinnedPoolOptionsLike,
                  "cupola._options.PinnedMemoryResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(ManagedPoolOptionsLike,
                  "cupola._options.ManagedMemoryResourceOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(PoolHandleLike, "cupola._core.IPCAllocationHandle | int");
CUPOLA_LOOSE_TYPE(PeerSet, "cupola._memory_sets.PeerAccessibleBySetProxy");
CUPOLA_LOOSE_TYPE(ManyDevices, "collections.abc.Iterable[cupola._core.Device | int]");

template <class Native>
using Wrapped = nb::typed<nb::object, ResourceObject<Native>>;

/// Asks the driver at each read.
struct LivePoolAttributes {
  PoolAttributes read() const {
    return without_gil([&] { return pool->attributes(); });
  }

  std::shared_ptr<PoolMemoryResource> pool;
};

std::shared_ptr<PoolMemoryResource> pool_of(const AnyResource& self) {
  return self.as<PoolMemoryResource>();
}

IPCAllocationHandle to_pool_handle(nb::handle given) {
  if (const auto* handle = instance_of<IPCAllocationHandle>(given)) return *handle;
  int descriptor = -1;
  read_option(given, "alloc_handle", descriptor);
  return IPCAllocationHandle::duplicate(descriptor);
}

/// The two fields say together what C++ says with one `Location`.
ManagedMemoryResourceOptions read_managed_options(nb::handle given) {
  using Fields = std::pair<std::optional<int>, std::optional<std::string>>;
  const auto [id, type] =
      read_options<Fields>(given, "ManagedMemoryResourceOptions", [](auto& into, auto field) {
        field("preferred_location", into.first);
        field("preferred_location_type", into.second);
      });
  if (type && type != "device" && type != "host" && type != "host_numa") {
    throw ValueError("'" + *type +
                     "' is not a valid ManagedMemoryLocationType: use device, host or host_numa");
  }
  if (!type && !id) return {};
  if ((!type && id == -1) || (type == "host" && !id)) return {Host{}};
  if (type == "host_numa" && !id) return {nearest_host(to_device(nb::none()))};
  if (type != "host" && id >= 0) {
    return {type == "host_numa" ? Location{Host{*id}} : Location{to_device(nb::int_{*id})}};
  }
  const char* wanted = !type                 ? "a device ordinal (>= 0), -1 for host, or None"
                       : type == "host"      ? "None"
                       : type == "host_numa" ? "a NUMA node ID (>= 0) or None"
                                             : "a device ordinal (>= 0)";
  throw ValueError(std::string{"preferred_location must be "} + wanted +
                   (type ? " when preferred_location_type is '" + *type + "'" : "") + ", got " +
                   (id ? std::to_string(*id) : "None"));
}

AnyObject preferred_location_of(const ResourceObject<ManagedMemoryResource>& self) {
  const std::optional<Location> location = self.typed().preferred_location();
  if (!location) return nb::object{nb::none()};
  const nb::object type = package_attribute("cupola.typing", "ManagedMemoryLocationType");
  if (const auto* device = std::get_if<Device>(&*location)) {
    return nb::object{nb::make_tuple(type("device"), device->id())};
  }
  const std::optional<int> node = std::get<Host>(*location).numa_id();
  return nb::object{nb::make_tuple(type(node ? "host_numa" : "host"), node)};
}

void bind_pool_attributes(nb::module_& module) {
  nb::class_<LivePoolAttributes> type(module, "MemPoolAttributes",
                                      "A pool's settings and figures, asked for when read.");
  refuse_construction(type, "Use the attributes of a memory resource.");
  static std::vector<const char*> names;
  const auto add = [&](const char* name, auto member, const char* doc) {
    names.push_back(name);
    type.def_prop_ro(
        name, [member](const LivePoolAttributes& self) { return self.read().*member; }, doc);
  };
  add("release_threshold", &PoolAttributes::release_threshold, "The bytes kept at a sync.");
  add("reserved_mem_current", &PoolAttributes::reserved_mem_current, "The bytes that it holds.");
  add("reserved_mem_high", &PoolAttributes::reserved_mem_high, "The most that it has held.");
  add("reuse_allow_internal_dependencies", &PoolAttributes::reuse_allow_internal_dependencies,
      "Whether it may make one stream wait for another's free.");
  add("reuse_allow_opportunistic", &PoolAttributes::reuse_allow_opportunistic,
      "Whether it reuses any memory whose free has run.");
  add("reuse_follow_event_dependencies", &PoolAttributes::reuse_follow_event_dependencies,
      "Whether it reuses memory whose free a stream has waited for.");
  add("used_mem_current", &PoolAttributes::used_mem_current, "The bytes in use.");
  add("used_mem_high", &PoolAttributes::used_mem_high, "The most that have been in use.");
  type.def("__repr__", [](nb::handle self) {
    nb::list parts;
    for (const char* name : names) parts.append(nb::str("{}={}").format(name, self.attr(name)));
    // As cuda.core prints it.
    return nb::str("_MemPoolAttributes({})").format(nb::str(", ").attr("join")(parts));
  });
}

void define_pool(nb::class_<AnyResource> type) {
  const auto flag = [&](const char* name, bool (PoolMemoryResource::*ask)() const noexcept,
                        const char* doc) {
    type.def_prop_ro(
        name, [ask](const AnyResource& self) { return self.native && (*pool_of(self).*ask)(); },
        doc);
  };
  flag("is_handle_owned", &PoolMemoryResource::is_handle_owned,
       "False for the driver's own pools.");
  flag("is_ipc_enabled", &PoolMemoryResource::is_ipc_enabled, "Whether it can be shared.");
  flag("is_mapped", &PoolMemoryResource::is_mapped,
       "Whether it stands for another process's pool.");
  type.def_prop_ro(
          "handle",
          [](const AnyResource& self) {
            return self.native ? std::uintptr_t(pool_of(self)->handle()) : 0;
          },
          "The CUmemoryPool as an integer; 0 once closed.")
      .def_prop_ro(
          "attributes", [](const AnyResource& self) { return LivePoolAttributes{pool_of(self)}; },
          "Its settings, and how much it holds.")
      .def_prop_ro(
          "uuid",
          [](const AnyResource& self) {
            if (!self.native) return uuid_object({});
            const auto pool = pool_of(self);
            return uuid_object(without_gil([&] { return pool->uuid(); }));
          },
          "What a shared pool is called in every process, or None.")
      .def(
          "trim",
          [](const AnyResource& self, const AddressLike& keep) {
            const auto pool = pool_of(self);
            const std::size_t bytes = to_size(keep, "min_bytes_to_keep");
            without_gil([&] { pool->trim(bytes); });
          },
          "min_bytes_to_keep"_a = 0,
          "Give unused memory back, down to that many bytes. Freed memory counts after a sync.");
}

void define_sharing(nb::class_<AnyResource> type) {
  type.def_prop_ro(
          "allocation_handle",
          [](const AnyResource& self) {
            const auto pool = pool_of(self);
            return without_gil([&] { return pool->allocation_handle(); });
          },
          "What another process gives to from_allocation_handle.")
      .def(
          "register",
          [](const AnyResource& self, const UuidObject& uuid) {
            const Uuid name = to_uuid(uuid);
            const auto pool = pool_of(self);
            return AnyObject{resource_object(without_gil([&] { return pool->register_as(name); }))};
          },
          "uuid"_a, "Give a mapped pool its exporter's uuid. Returns the pool that has it then.")
      .def_static(
          "from_registry",
          [](const UuidObject& uuid) {
            const Uuid name = to_uuid(uuid);
            const auto pool = PoolMemoryResource::from_registry(name);
            if (!pool) throw StateError("Memory resource " + name.str() + " was not found");
            return AnyObject{resource_object(pool)};
          },
          "uuid"_a, "The pool that is registered under `uuid`, while anything holds it.")
      .def("__reduce__", [](nb::handle self) { return reduce_shared("reduce_pool", self); });
}

/// Lets one compiled definition serve several classes.
nb::class_<AnyResource> as_any_resource(nb::handle type) {
  return nb::borrow<nb::class_<AnyResource>>(type);
}

void bind_device_pool(nb::module_& module) {
  using Pool = ResourceObject<DeviceMemoryResource>;
  auto type = bind_resource<DeviceMemoryResource>(
      module, "DeviceMemoryResource",
      "Stream-ordered device memory: from the device's pool, or with `options` from its own.");
  define_pool(as_any_resource(type));
  define_sharing(as_any_resource(type));
  type.def(
          "__init__",
          [](nb::pointer_and_handle<Pool> self, const DeviceLike& device,
             const DevicePoolOptionsLike& options) {
            if (options.is_none()) return construct_resource(self, to_device(device));
            construct_resource(
                self, to_device(device),
                read_options<DeviceMemoryResourceOptions>(options, "DeviceMemoryResourceOptions",
                                                          [](auto& into, auto field) {
                                                            field("ipc_enabled", into.ipc_enabled);
                                                            field("max_size", into.max_size);
                                                          }));
          },
          "device_id"_a.none(), "options"_a = nb::none())
      .def_static(
          "from_allocation_handle",
          [](const DeviceLike& device_id, const PoolHandleLike& given) {
            const Device device = to_device(device_id);
            const IPCAllocationHandle handle = to_pool_handle(given);
            return Wrapped<DeviceMemoryResource>{resource_object(without_gil(
                [&] { return DeviceMemoryResource::from_allocation_handle(device, handle); }))};
          },
          "device_id"_a, "alloc_handle"_a,
          "Map another process's pool. A descriptor given as an int stays the caller's to close.")
      .def("_peers",
           [](const Pool& self) {
             const auto pool = self.as<DeviceMemoryResource>();
             nb::list peers;
             for (const Device peer : without_gil([&] { return pool->peer_accessible_by(); })) {
               peers.append(device_object(peer));
             }
             return peers;
           })
      .def_prop_rw(
          "peer_accessible_by",
          [](nb::handle_t<Pool> self) {
            return PeerSet{
                package_attribute("cupola._memory_sets", "PeerAccessibleBySetProxy")(self)};
          },
          [](const Pool& self, const ManyDevices& given) {
            std::vector<Device> peers;
            for (const nb::handle peer : given) peers.push_back(to_named_device(peer));
            const auto pool = self.as<DeviceMemoryResource>();
            without_gil([&] { pool->set_peer_accessible_by(peers); });
          },
          "The other devices whose kernels may use its buffers, as a set that can be changed.");
}

void bind_pinned_pool(nb::module_& module) {
  using Pool = ResourceObject<PinnedMemoryResource>;
  auto type = bind_resource<PinnedMemoryResource>(
      module, "PinnedMemoryResource",
      "Stream-ordered, page-locked host memory. Its DLPack export waits for queued work.");
  define_pool(as_any_resource(type));
  define_sharing(as_any_resource(type));
  type.def(
          "__init__",
          [](nb::pointer_and_handle<Pool> self, const PinnedPoolOptionsLike& options) {
            if (options.is_none()) return construct_resource(self);
            construct_resource(
                self, read_options<PinnedMemoryResourceOptions>(
                          options, "PinnedMemoryResourceOptions", [](auto& into, auto field) {
                            field("ipc_enabled", into.ipc_enabled);
                            field("max_size", into.max_size);
                            field("numa_id", into.numa_id);
                          }));
          },
          "options"_a = nb::none())
      .def_static(
          "from_allocation_handle",
          [](const PoolHandleLike& given) {
            const IPCAllocationHandle handle = to_pool_handle(given);
            return Wrapped<PinnedMemoryResource>{resource_object(
                without_gil([&] { return PinnedMemoryResource::from_allocation_handle(handle); }))};
          },
          "alloc_handle"_a,
          "Map another process's pool. A descriptor given as an int stays the caller's to close.")
      .def(
          "allow_access",
          [](const Pool& self, const DeviceLike& given) {
            const Device device = to_named_device(given);
            const auto pool = self.as<PinnedMemoryResource>();
            without_gil([&] { pool->allow_access(device); });
          },
          "device"_a, "Raise if a device cannot use its buffers. It is open to all that can.")
      .def_prop_ro(
          "numa_id", [](const Pool& self) { return self.as<PinnedMemoryResource>()->numa_id(); },
          "The NUMA node of its memory; -1 if the system chooses, and for a mapped pool.");
}

void bind_managed_pool(nb::module_& module) {
  using Pool = ResourceObject<ManagedMemoryResource>;
  auto type = bind_resource<ManagedMemoryResource>(
      module, "ManagedMemoryResource",
      "Stream-ordered memory that migrates to whichever processor uses it.");
  define_pool(as_any_resource(type));
  type.def(
          "__init__",
          [](nb::pointer_and_handle<Pool> self, const ManagedPoolOptionsLike& options) {
            if (options.is_none()) return construct_resource(self);
            construct_resource(self, read_managed_options(options));
          },
          "options"_a = nb::none())
      .def(
          "allocate",
          [](const Pool& self, const AddressLike& size, const StreamLike& stream) {
            return ManagedBuffer{allocate_from(self, size, StreamArgument{stream})};
          },
          "size"_a, nb::kw_only(), "stream"_a, "A new ManagedBuffer, ready for work on `stream`.")
      .def_prop_ro("preferred_location", preferred_location_of,
                   "None, or a ManagedMemoryLocationType with the device's or the node's number.");
}

}  // namespace

void bind_pools(nb::module_& module) {
  bind_pool_attributes(module);
  bind_device_pool(module);
  bind_pinned_pool(module);
  bind_managed_pool(module);
}

}  // namespace cupola::python
