#include <nanobind/stl/pair.h>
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

class PythonTenant final : public checkpoint::Tenant {
 public:
  explicit PythonTenant(nb::handle tenant) : object(hold(tenant)) {}

  std::vector<AddressRange> unused() override { return ranges_from("unused"); }
  std::vector<AddressRange> scratch() override { return ranges_from("scratch"); }
  bool mark_scratch(std::uintptr_t address, bool is_scratch) override {
    const WithGil gil;
    return gil && nb::cast<bool>(held_object(object).attr("mark_scratch")(address, is_scratch));
  }

  const Owner object;

 private:
  std::vector<AddressRange> ranges_from(const char* method) const {
    const WithGil gil;
    return gil ? to_ranges(held_object(object).attr(method)()) : std::vector<AddressRange>{};
  }
};

void mark_as_scratch(const Parkable& self, const AnyObject& memory, bool is_scratch) {
  const auto tenant = std::dynamic_pointer_cast<PythonTenant>(
      on_parkable(self, std::mem_fn(&ParkableMemoryResource::tenant)));
  if (tenant && nb::hasattr(memory, "untyped_storage")) {
    held_object(tenant->object).attr("mark_scratch")(memory, is_scratch);
    return;
  }
  const Buffer* buffer = instance_of<Buffer>(memory);
  if (buffer && buffer->is_closed()) throw StateError("Buffer has been closed");
  const std::uintptr_t address = buffer ? buffer->handle() : to_address(memory, "the allocation");
  on_parkable(self, [&](auto& resource) { resource.mark_scratch(address, is_scratch); });
}

}  // namespace

std::vector<AddressRange> to_ranges(nb::handle pairs) {
  std::vector<AddressRange> ranges;
  for (const nb::handle pair : pairs) {
    const Buffer* buffer = instance_of<Buffer>(pair);
    ranges.push_back(
        buffer ? AddressRange{buffer->handle(), buffer->size()}
               : AddressRange{to_address(pair[0], "an address"), to_size(pair[1], "a size")});
  }
  return ranges;
}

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
           "Have parking drop a Buffer, a PyTorch tensor, or the allocation that starts at an "
           "address.")
      .def(
          "set_all_scratch",
          [](const Parkable& self, bool is_scratch) {
            on_parkable(self, [&](auto& resource) { resource.set_all_scratch(is_scratch); });
          },
          "scratch"_a = true, "Have parking drop every allocation.")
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
                   "The bytes in live allocations, each rounded up to 256.")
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
  module.def("serve_pytorchs_allocator", checkpoint::serve_pytorchs_allocator);
  module.def("set_tenant", [](const Parkable& resource, const AnyObject& tenant) {
    on_parkable(resource, [own = std::make_shared<PythonTenant>(tenant)](auto& native) {
      native.set_tenant(own);
    });
  });
  nb::class_<checkpoint::PyTorchSource>(
      module, "PyTorchSource", "The C functions by which a PyTorch pool allocates from a resource.")
      .def("__init__",
           [](checkpoint::PyTorchSource* self, const AnyResource& resource) {
             new (self) checkpoint::PyTorchSource{resource.get()};
           })
      .def_prop_ro(
          "functions",
          [](const checkpoint::PyTorchSource& self) {
            return std::pair{std::uintptr_t(self.allocate()),
                             std::uintptr_t(checkpoint::PyTorchSource::free)};
          },
          "The addresses of the two.");
  using Fixed = ResourceObject<FixedMemoryResource>;
  bind_resource<FixedMemoryResource>(
      module, "FixedMemoryResource",
      "Device memory at addresses that another process can have too, for graphs that are exported.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<Fixed> self, const DeviceLike& device) {
            construct_resource(self, to_device(device));
          },
          "device_id"_a)
      .def_prop_ro(
          "addresses",
          [](const Fixed& self) {
            const AddressRange range = self.typed().addresses();
            return std::pair{range.address, range.size};
          },
          "The start and the size of all that it could ever allocate.");
  module.def("pytorch_allocator_library",
             [] { return checkpoint::pytorch_allocator_library().native(); });
}

}  // namespace cupola::python
