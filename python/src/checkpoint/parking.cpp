#include <cupola/checkpoint/pytorch.hpp>

#include "memory/memory.hpp"

namespace cupola::python {
namespace {

using checkpoint::ParkableMemoryResource;
using Parkable = ResourceObject<ParkableMemoryResource>;

/// Holds the resource meanwhile, since another thread may close its Python object.
template <class Action>
auto on_parkable(const Parkable& self, Action action) {
  const auto resource = std::static_pointer_cast<ParkableMemoryResource>(self.get());
  return without_gil([&] { return action(*resource); });
}

template <void (ParkableMemoryResource::*method)()>
void call_parkable(const Parkable& self) {
  on_parkable(self, std::mem_fn(method));
}

template <std::size_t checkpoint::ParkingUsage::* figure>
std::size_t parking_figure(const Parkable& self) {
  return on_parkable(self, std::mem_fn(&ParkableMemoryResource::usage)).*figure;
}

Buffer allocate_parkable(const Parkable& self, const AddressLike& size, const StreamLike& stream,
                         bool is_scratch) {
  const std::size_t bytes = to_size(size, "size");
  const StreamArgument on{stream};
  return on_parkable(self, [&](ParkableMemoryResource& resource) {
    Buffer buffer = resource.allocate(bytes, on);
    if (is_scratch && bytes > 0) resource.mark_scratch(buffer.handle());
    return buffer;
  });
}

void mark_as_scratch(const Parkable& self, const AnyObject& memory, bool is_scratch) {
  const Buffer* buffer = instance_of<Buffer>(memory);
  if (buffer && buffer->is_closed()) throw StateError("Buffer has been closed");
  const std::uintptr_t address = buffer ? buffer->handle() : to_address(memory, "the allocation");
  on_parkable(self, [&](auto& resource) { resource.mark_scratch(address, is_scratch); });
}

}  // namespace

void bind_parking(nb::module_& module) {
  using checkpoint::ParkingUsage;
  bind_resource<ParkableMemoryResource>(
      module, "ParkableMemoryResource",
      "Device memory that can move to the host and back, keeping its addresses.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<Parkable> self, const DeviceLike& device) {
            construct_resource(self, to_device(device));
          },
          "device_id"_a)
      .def("allocate", allocate_parkable, "size"_a, nb::kw_only(), "stream"_a, "scratch"_a = false,
           "A new Buffer, ready for work on `stream`. Parking drops what a scratch one holds.")
      .def("mark_scratch", mark_as_scratch, "allocation"_a, "scratch"_a = true,
           "Have parking drop a Buffer, or the allocation that starts at an address.")
      .def("park", call_parkable<&ParkableMemoryResource::park>,
           "Wait for the device, copy the allocations to the host, and free the GPU's memory.")
      .def("unpark", call_parkable<&ParkableMemoryResource::unpark>,
           "Bring it all back. Without room this raises, loses nothing, and can be tried again.")
      .def(
          "reserve_host_memory",
          [](const Parkable& self, const AddressLike& size) {
            const std::size_t bytes = to_size(size, "size");
            on_parkable(self, [&](auto& resource) { resource.reserve_host_memory(bytes); });
          },
          "size"_a = 0, "Pin host memory now, by default enough for the present allocations.")
      .def("trim", call_parkable<&ParkableMemoryResource::trim>,
           "Give back freed device memory and, unless parked, the host memory.")
      .def_prop_ro(
          "is_parked", [](const Parkable& self) { return self.typed().is_parked(); },
          "Whether its memory is on the host.")
      .def_prop_ro("allocated_bytes", parking_figure<&ParkingUsage::allocated>,
                   "In allocations, each rounded up to 256 bytes.")
      .def_prop_ro("scratch_bytes", parking_figure<&ParkingUsage::scratch>,
                   "The part of the allocations that parking drops.")
      .def_prop_ro("device_bytes", parking_figure<&ParkingUsage::device>,
                   "Taken from the GPU now, or again by unpark().")
      .def_prop_ro("host_bytes", parking_figure<&ParkingUsage::host>, "Pinned, to park in.");

  module.def(
      "pytorch_resource",
      [](const DeviceLike& device) {
        const Device chosen = to_device(device);
        return AnyObject{
            resource_object(without_gil([&] { return checkpoint::pytorch_resource(chosen); }))};
      },
      "device"_a.none(),
      nb::sig("def pytorch_resource(device: Device | int | None) -> typing.Any"));
  module.def("pytorch_allocator_library",
             [] { return checkpoint::pytorch_allocator_library().native(); });
}

}  // namespace cupola::python
