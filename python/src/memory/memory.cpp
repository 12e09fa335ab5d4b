#include "memory/memory.hpp"

#include <cupola/memory/device_memory_resource.hpp>
#include <cupola/memory/managed_memory_resource.hpp>

#include "array/arrays.hpp"
#include "code/options.hpp"

namespace cupola::python {
namespace {

void free_on(const Buffer& buffer, const StreamLike& stream) {
  const StreamArgument on{stream};
  without_gil([&] { buffer.set_deallocation_stream(on); });
}

void close_buffer(Buffer& self, const StreamLike& stream) {
  if (!stream.is_none() && !self.is_closed()) free_on(Buffer{self}, stream);
  self.close();
}

void copy_between(const Buffer& source, const Buffer& destination, const Stream& on,
                  nb::handle options) {
  if (options.is_none()) return without_gil([&] { source.copy_to(destination, on); });
  const CopyOptions chosen = read_copy_options(options);
  without_gil([&] { source.copy_to(destination, on, chosen); });
}

void refuse_copy_options(nb::handle options) {
  if (!options.is_none()) throw TypeError("options apply only to a copy between two Buffers");
}

AnyObject copy_buffer_to(const Buffer& self, const AnyObject& destination, const StreamLike& stream,
                         const CopyOptionsLike& options) {
  const StreamArgument on{stream};
  if (destination.is_none()) {
    std::optional<CopyOptions> chosen;
    if (!options.is_none()) chosen = read_copy_options(options);
    Buffer copy = without_gil([&] { return chosen ? self.copy(on, *chosen) : self.copy(on); });
    return nb::object{buffer_object(std::move(copy), self.memory_resource().get())};
  }
  if (const auto buffer = copy_of<Buffer>(destination)) {
    copy_between(self, *buffer, on, options);
  } else {
    refuse_copy_options(options);
    require_plain_values(destination, "dst");
    const BytesView view{destination, true};
    without_gil([&] { self.copy_to(view.bytes(), on); });
  }
  return destination;
}

void copy_buffer_from(const Buffer& self, const AnyObject& source, const StreamLike& stream,
                      const CopyOptionsLike& options) {
  const StreamArgument on{stream};
  if (const auto buffer = copy_of<Buffer>(source)) {
    return copy_between(*buffer, self, on, options);
  }
  refuse_copy_options(options);
  require_plain_values(source, "src");
  const BytesView view{source};
  without_gil([&] { self.copy_from(view.bytes(), on); });
}

BufferObject slice_buffer(nb::pointer_and_handle<Buffer> self, std::size_t offset,
                          std::size_t size) {
  Buffer part = self.p->slice(offset, size);
  if (instance_of<ManagedBuffer>(self.h)) return nb::cast(ManagedBuffer{std::move(part)});
  return nb::cast(std::move(part));
}

}  // namespace

Buffer buffer_from_handle(const AddressLike& pointer, const AddressLike& size,
                          const ResourceLike& mr, const AnyObject& owner,
                          const StreamLike& stream) {
  const std::uintptr_t address = to_address(pointer, "ptr");
  const std::size_t bytes = to_size(size, "size");
  if (mr.is_none()) {
    if (!stream.is_none()) throw ValueError("a stream to free on needs a memory resource");
    return Buffer::borrow(address, bytes, hold(owner));
  }
  if (!owner.is_none()) throw ValueError("owner and memory resource cannot both be specified");
  const auto resource = to_resource(mr);
  const Stream on = stream.is_none() ? Stream::legacy_default() : Stream{StreamArgument{stream}};
  return without_gil([&] { return Buffer::adopt(address, bytes, resource, on); });
}

BufferObject buffer_object(Buffer buffer, const MemoryResource* resource) {
  // The commonest first, since types that differ are compared by name.
  if (!resource || typeid(*resource) == typeid(DeviceMemoryResource)) {
    return nb::cast(std::move(buffer));
  }
  if (typeid(*resource) == typeid(ManagedMemoryResource)) {
    return nb::cast(ManagedBuffer{std::move(buffer)});
  }
  if (is_virtual_memory(*resource)) return nb::cast(VirtualMemoryBuffer{std::move(buffer)});
  return nb::cast(std::move(buffer));
}

std::string to_fill_pattern(nb::handle value) {
  if (PyLong_Check(value.ptr())) {
    std::uint8_t byte = 0;
    if (!nb::try_cast(nb::int_{value}, byte)) {
      throw OverflowError("an int value must be in the range [0, 256); pass wider ones as bytes");
    }
    return {static_cast<char>(byte)};
  }
  if (!PyObject_CheckBuffer(value.ptr())) refuse_type("value", "an int or bytes-like", value);
  require_plain_values(value, "value");
  return std::string{BytesView{value}.text()};
}

void bind_memory(nb::module_& module) {
  nb::class_<Buffer> buffer(module, "Buffer", nb::is_weak_referenceable(), nb::pooled(),
                            "Untyped memory that a device can reach. The last reference frees it.");
  bind_resources(module);
  bind_sharing(module, buffer);
  bind_managed(module);
  bind_pools(module);
  bind_virtual_memory(module);

  refuse_construction(buffer, "Use Device.allocate, a MemoryResource or Buffer.from_handle.");
  define_equality(buffer,
                  [](const Buffer& self) { return self.is_input() ? self.size() : self.handle(); });
  buffer
      .def_static("from_handle", buffer_from_handle, "ptr"_a, "size"_a, "mr"_a = nb::none(),
                  "owner"_a = nb::none(), nb::kw_only(), "stream"_a = nb::none(),
                  "Wrap an address. `mr` will be asked to free it; `owner` is only kept alive.")
      .def("close", close_buffer, "stream"_a = nb::none(),
           "Drop this reference. If it is the last, the memory is freed in `stream`'s order.")
      .def(
          "fill",
          [](const Buffer& self, const AnyObject& value, const StreamLike& stream) {
            const StreamArgument on{stream};
            if (const auto* input = instance_of<ScalarInput>(value)) {
              return without_gil([&] { self.fill(*input, on); });
            }
            const std::string pattern = to_fill_pattern(value);
            without_gil([&] { self.fill(std::as_bytes(std::span{pattern}), on); });
          },
          "value"_a, nb::kw_only(), "stream"_a,
          "Queue writing an int from 0 to 255, or a pattern of 1, 2 or 4 bytes, over the buffer.")
      .def("copy_to", copy_buffer_to, "dst"_a = nb::none(), nb::kw_only(), "stream"_a,
           "options"_a = nb::none(),
           "Copy to a Buffer of the same size, or to a new one, and return it.\n\n"
           "A NumPy array or other writable bytes-like object is filled before the call returns.")
      .def("copy_from", copy_buffer_from, "src"_a, nb::kw_only(), "stream"_a,
           "options"_a = nb::none(),
           "Copy from a Buffer of the same size, or from a NumPy array or bytes-like object.")
      .def("slice", slice_buffer, "offset"_a, "size"_a,
           "A view of `size` bytes from `offset` on, which keeps the whole alive.")
      .def("set_deallocation_stream", free_on, "stream"_a,
           "Have the memory freed after that stream's work, for uses that Cupola does not see.")
      .def_prop_ro(
          "is_closed", [](const Buffer& self) { return self.is_closed(); },
          "Whether close() has been called.")
      .def_prop_ro("handle", &Buffer::handle, "The address; 0 once closed.")
      .def_prop_ro("size", &Buffer::size, "The size in bytes; 0 once closed.")
      .def_prop_ro("device_id", &Buffer::device_id, kWithoutGil, "-1 for host memory.")
      .def_prop_ro("is_device_accessible", &Buffer::is_device_accessible, kWithoutGil,
                   "Whether kernels can reach it.")
      .def_prop_ro("is_host_accessible", &Buffer::is_host_accessible, kWithoutGil,
                   "Whether the host can reach it.")
      .def_prop_ro("is_managed", &Buffer::is_managed, kWithoutGil, "Whether it migrates by itself.")
      .def_prop_ro(
          "memory_resource",
          [](const Buffer& self) { return resource_object(self.memory_resource()); },
          "The resource that will free it; None for borrowed memory.")
      .def_prop_ro(
          "owner", [](const Buffer& self) { return AnyObject{held_object(self.owner())}; },
          "The object given to from_handle, if any.")
      .def("__enter__", [](nb::handle_t<Buffer> self) { return self; })
      .def("__exit__", [](Buffer& self, const nb::args&) { self.close(); })
      .def("__repr__", [](const Buffer& self) {
        return nb::str("<Buffer ptr={:#x} size={}{}>")
            .format(self.is_input() ? 0 : self.handle(), self.size(),
                    self.is_input()    ? " is_input=True"
                    : self.is_mapped() ? " is_mapped=True"
                                       : "");
      });
}

}  // namespace cupola::python
