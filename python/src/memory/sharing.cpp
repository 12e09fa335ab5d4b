// The descriptors of shared buffers and events. How they travel is in _sharing.py.

#include <bit>
#include <cstring>

#include <nanobind/stl/vector.h>
#include <cupola/memory/pool_memory_resource.hpp>
#include <cupola/memory/virtual_memory_resource.hpp>

#include "code/options.hpp"
#include "memory/memory.hpp"

namespace cupola::python {
namespace {

using FdDescriptor = VirtualMemoryFdBufferDescriptor;
using FabricDescriptor = VirtualMemoryFabricBufferDescriptor;

CUPOLA_LOOSE_TYPE(ManyInts, "collections.abc.Iterable[typing.SupportsInt]");

/// Equality, hashing and pickling for a descriptor that is nothing but its bytes.
template <class T>
void define_plain_bytes(nb::class_<T>& type) {
  static_assert(std::has_unique_object_representations_v<T>);
  static constexpr auto bytes_of = [](const T& self) { return nb::bytes{&self, sizeof self}; };
  define_equality(type, [](const T& self) { return nb::hash(bytes_of(self)); });
  type.def("__getstate__", bytes_of);
  type.def("__setstate__", [](T* self, const nb::bytes& state) {
    std::array<std::byte, sizeof(T)> bytes{};
    if (state.size() != bytes.size()) throw ValueError("the pickled descriptor has the wrong size");
    std::memcpy(bytes.data(), state.data(), bytes.size());
    new (self) T{std::bit_cast<T>(bytes)};
  });
}

AnyObject describe_buffer(const Buffer& self) {
  const auto resource = self.memory_resource();
  if (auto* pool = dynamic_cast<PoolMemoryResource*>(resource.get())) {
    return nb::cast(without_gil([&] { return pool->export_buffer(self); }));
  }
  if (const auto* mapper = dynamic_cast<VirtualMemoryResource*>(resource.get())) {
    if (mapper->options().handle_type == VirtualMemoryHandleType::Fabric)
      return nb::cast(without_gil([&] { return mapper->export_to_fabric(self); }));
    return nb::cast(without_gil([&] { return mapper->export_buffer(self); }));
  }
  throw StateError(
      "Memory resource is not IPC-enabled: only pools and virtual memory can share their buffers");
}

BufferObject import_described(const ResourceLike& mr, const AnyObject& descriptor,
                              const StreamLike& stream) {
  const StreamArgument on{stream};
  const AnyResource* own = instance_of<AnyResource>(mr);
  const std::shared_ptr<MemoryResource> resource = own ? own->get() : nullptr;
  if (auto* pool = dynamic_cast<PoolMemoryResource*>(resource.get())) {
    const auto* given = instance_of<IPCBufferDescriptor>(descriptor);
    if (!given) refuse_type("a pool's ipc_descriptor", "an IPCBufferDescriptor", descriptor);
    return nb::cast(without_gil([&] { return pool->import_buffer(*given, on); }));
  }
  auto* mapper = dynamic_cast<VirtualMemoryResource*>(resource.get());
  if (!mapper) refuse_type("mr", "a device, pinned or virtual memory resource", mr);
  if (const auto* fabric = instance_of<FabricDescriptor>(descriptor))
    return buffer_object(without_gil([&] { return mapper->import_buffer(*fabric, on); }), mapper);
  const auto* given = instance_of<FdDescriptor>(descriptor);
  if (!given) {
    refuse_type("virtual memory's ipc_descriptor", "a VirtualMemoryFdBufferDescriptor", descriptor);
  }
  return buffer_object(without_gil([&] { return mapper->import_buffer(*given, on); }), mapper);
}

IPCAllocationHandle duplicate_descriptor(nb::handle given, std::optional<Uuid> uuid = {}) {
  int number = -1;
  read_option(instance_of<IPCAllocationHandle>(given) ? nb::int_{given} : given, "fd", number);
  return IPCAllocationHandle::duplicate(number, uuid);
}

FdDescriptor descriptor_from_fds(const ManyInts& fds, const ManyInts& sizes,
                                 const AddressLike& size) {
  const nb::list numbers{nb::handle{fds}};
  const nb::list lengths{nb::handle{sizes}};
  if (numbers.size() != lengths.size()) throw ValueError("fds and sizes must have the same length");
  FdDescriptor descriptor;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    descriptor.chunks.push_back({duplicate_descriptor(numbers[i]), to_size(lengths[i], "a size")});
    descriptor.size += descriptor.chunks.back().size;
  }
  if (!size.is_none()) descriptor.size = to_size(size, "size");
  return descriptor;
}

template <class Descriptor = FdDescriptor, class Part>
auto of_each_chunk(Part part) {
  return [part](const Descriptor& self) {
    nb::list parts;
    for (const auto& chunk : self.chunks) parts.append(part(chunk));
    return nb::typed<nb::tuple, decltype(part(self.chunks[0])), nb::ellipsis>{nb::tuple{parts}};
  };
}

FabricDescriptor descriptor_from_handles(const nb::typed<nb::iterable, nb::bytes>& handles,
                                         const ManyInts& sizes, const AddressLike& size,
                                         std::optional<std::string> owner) {
  const nb::list blobs{nb::handle{handles}};
  const nb::list lengths{nb::handle{sizes}};
  if (blobs.size() != lengths.size())
    throw ValueError("handles and sizes must have the same length");
  const auto is_count = [](nb::handle number, int least) {
    return PyLong_Check(number.ptr()) && number >= nb::int_{least};
  };
  FabricDescriptor descriptor{{}, 0, std::move(owner)};
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    const BytesView blob{blobs[i]};
    FabricDescriptor::Chunk& chunk = descriptor.chunks.emplace_back();
    if (blob.bytes().size() != chunk.handle.size())
      throw ValueError("a fabric handle has 64 bytes");
    if (!is_count(lengths[i], 1)) throw ValueError("each size must be a positive integer");
    std::ranges::copy(blob.bytes(), chunk.handle.begin());
    descriptor.size += chunk.size = to_size(lengths[i], "a size");
  }
  if (size.is_none()) return descriptor;
  if (!is_count(size, 0) || to_size(size, "size") > descriptor.size)
    throw ValueError("size must be from 0 to the sum of sizes");
  descriptor.size = to_size(size, "size");
  return descriptor;
}

void bind_fabric_descriptor(nb::module_& module) {
  nb::class_<FabricDescriptor> type(
      module, "VirtualMemoryFabricBufferDescriptor", nb::is_weak_referenceable(),
      "Describes a shared buffer by fabric handles, which are plain bytes and keep nothing alive.");
  refuse_construction(type, "Use Buffer.ipc_descriptor or from_handles.");
  define_equality(type, [](const FabricDescriptor& self) { return self.size; });
  type.def_static("from_handles", descriptor_from_handles, "handles"_a, "sizes"_a, nb::kw_only(),
                  "size"_a = nb::none(), "owner_uuid"_a = nb::none(),
                  "Rebuild one that was sent by hand.")
      .def_prop_ro("handles", of_each_chunk<FabricDescriptor>([](const auto& chunk) {
                     return nb::bytes{chunk.handle.data(), chunk.handle.size()};
                   }),
                   "64 bytes for each piece, in order.")
      .def_prop_ro("sizes",
                   of_each_chunk<FabricDescriptor>([](const auto& chunk) { return chunk.size; }),
                   "The bytes of each piece.")
      .def_ro("size", &FabricDescriptor::size, "The buffer's size in bytes.")
      .def_ro("owner_uuid", &FabricDescriptor::owner_uuid,
              "The exporting device's, if it is known.")
      .def_prop_ro(
          "handle_type",
          [](const FabricDescriptor&) {
            return AnyObject{
                package_attribute("cupola.typing", "VirtualMemoryHandleType")("fabric")};
          },
          "'fabric'.")
      .def("__reduce__",
           [](nb::handle self) { return reduce_shared("reduce_fabric_descriptor", self); });
}

void bind_file_descriptors(nb::module_& module) {
  nb::class_<IPCAllocationHandle> handle(module, "IPCAllocationHandle", nb::is_weak_referenceable(),
                                         "A reference to the file descriptor of a shared pool.");
  refuse_construction(handle, "Use the allocation_handle of a memory resource.");
  handle
      .def_static(
          "_duplicate",
          [](int number, const AnyObject& uuid) {
            return IPCAllocationHandle::duplicate(
                number, uuid.is_none() ? std::nullopt : std::optional{to_uuid(uuid)});
          },
          "fd"_a, "uuid"_a.none())
      .def(
          "close", [](IPCAllocationHandle& self) { self.close(); },
          "Drop this reference. The pool has its own.")
      .def_prop_ro(
          "is_closed", [](const IPCAllocationHandle& self) { return self.is_closed(); },
          "Whether close() has been called.")
      .def_prop_ro("handle", &IPCAllocationHandle::handle, "The file descriptor; -1 once closed.")
      .def_prop_ro(
          "uuid", [](const IPCAllocationHandle& self) { return uuid_object(self.uuid()); },
          "The UUID of the handle's pool, if it is known.")
      .def("__int__",
           [](const IPCAllocationHandle& self) {
             if (self.is_closed()) {
               throw ValueError("Cannot convert IPCAllocationHandle to int: the handle is closed");
             }
             return self.handle();
           })
      .def("__reduce__", [](nb::handle self) { return reduce_shared("reduce_handle", self); });

  nb::class_<FdDescriptor> descriptor(
      module, "VirtualMemoryFdBufferDescriptor", nb::is_weak_referenceable(),
      "The physical memory behind a VirtualMemoryBuffer, which it keeps alive.");
  refuse_construction(descriptor, "Use Buffer.ipc_descriptor or from_fds.");
  descriptor
      .def_static("from_fds", descriptor_from_fds, "fds"_a, "sizes"_a, nb::kw_only(),
                  "size"_a = nb::none(),
                  "Rebuild one that was sent by hand. The descriptors stay the caller's to close.")
      .def_prop_ro("fds", of_each_chunk([](const auto& chunk) { return chunk.handle.handle(); }),
                   "A file descriptor for each piece, in order. They are closed with this object.")
      .def_prop_ro("sizes", of_each_chunk([](const auto& chunk) { return chunk.size; }),
                   "The bytes of each piece.")
      .def_ro("size", &FdDescriptor::size, "The buffer's size in bytes.")
      .def_prop_ro("handles", of_each_chunk([](const auto& chunk) { return chunk.handle; }),
                   "The file descriptor of each piece, as a handle object.")
      .def_prop_ro(
          "handle_type",
          [](const FdDescriptor&) {
            return AnyObject{
                package_attribute("cupola.typing", "VirtualMemoryHandleType")("posix_fd")};
          },
          "'posix_fd'.")
      .def("__reduce__", [](nb::handle self) { return reduce_shared("reduce_descriptor", self); });
}

void bind_event_sharing(nb::module_& module) {
  nb::class_<IPCEventDescriptor> descriptor(module, "IPCEventDescriptor",
                                            "Names an Event to another process.");
  refuse_construction(descriptor, "Use Event.ipc_descriptor.");
  define_plain_bytes(descriptor);
  nb::borrow<nb::class_<Event>>(nb::type<Event>())
      .def_static(
          "from_ipc_descriptor",
          [](const IPCEventDescriptor& given) { return Event::from_ipc_descriptor(given); },
          "ipc_descriptor"_a, kWithoutGil,
          "Open another process's event, which must stay open there meanwhile.")
      .def("_copy", [](const Event& self) { return Event{self}; })
      .def_static("_import",
                  [](const IPCEventDescriptor& given, const AnyObject& lease) {
                    return without_gil([&, owner = hold(lease)] {
                      return Event::from_ipc_descriptor(given, owner);
                    });
                  })
      .def_prop_ro("ipc_descriptor", &Event::ipc_descriptor, kWithoutGil,
                   "What another process gives to from_ipc_descriptor. It needs ipc_enabled.")
      .def("__reduce__", [](nb::handle self) { return reduce_shared("reduce_event", self); });
}

}  // namespace

MaybeUuid uuid_object(const std::optional<Uuid>& uuid) {
  return uuid ? package_attribute("uuid", "UUID")(uuid->str()) : nb::object{nb::none()};
}

Uuid to_uuid(nb::handle object) {
  if (!nb::isinstance(object, package_attribute("uuid", "UUID"))) {
    refuse_type("uuid", "a uuid.UUID", object);
  }
  return Uuid::parse(to_text(nb::str{object}, "uuid"));
}

nb::object reduce_shared(const char* function, nb::handle object) {
  return package_attribute("cupola._sharing", function)(object);
}

void bind_sharing(nb::module_& module, nb::class_<Buffer>& buffer) {
  nb::class_<IPCBufferDescriptor> descriptor(
      module, "IPCBufferDescriptor", "Names a Buffer of a shared pool. It keeps nothing alive.");
  refuse_construction(descriptor, "Use Buffer.ipc_descriptor.");
  define_plain_bytes(descriptor);
  descriptor.def_ro("size", &IPCBufferDescriptor::size, "The buffer's size in bytes.");
  bind_file_descriptors(module);
  bind_fabric_descriptor(module);
  bind_event_sharing(module);

  buffer
      .def_static("from_ipc_descriptor", import_described, "mr"_a, "ipc_descriptor"_a,
                  nb::kw_only(), "stream"_a,
                  "Map another process's buffer, to be freed in `stream`'s order.")
      .def_prop_ro("ipc_descriptor", describe_buffer,
                   "What another process gives to from_ipc_descriptor.")
      .def(
          "_pending_work",
          [](const Buffer& self) { return self.pending_work({.ipc_enabled = true}); }, kWithoutGil)
      .def("_use_after", &Buffer::use_after, kWithoutGil)
      .def("_keep_until_freed",
           [](const Buffer& self, const AnyObject& lease) {
             without_gil([&, owner = hold(lease)] { self.keep_until_freed(owner); });
           })
      .def_prop_ro("is_mapped", &Buffer::is_mapped, "Whether it was imported from another process.")
      .def("__reduce__", [](nb::handle self) { return reduce_shared("reduce_buffer", self); });
}

}  // namespace cupola::python
