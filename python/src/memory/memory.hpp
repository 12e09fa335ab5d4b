#pragma once

#include <cupola/core/uuid.hpp>
#include <cupola/memory/fixed_memory_resource.hpp>

#include "core/binding.hpp"

namespace cupola::python {

CUPOLA_LOOSE_TYPE(ResourceLike, "cupola._memory.MemoryResource | NativeMemoryResource");
CUPOLA_LOOSE_TYPE(BufferObject, "cupola._core.Buffer");
CUPOLA_LOOSE_TYPE(UuidObject, "UUID");
CUPOLA_LOOSE_TYPE(MaybeUuid, "UUID | None");

/// The Python object of one of the library's own resources.
struct AnyResource {
  /// Throws once closed.
  const std::shared_ptr<MemoryResource>& get() const;
  /// A reference of the caller's own, since another thread may close this object meanwhile.
  template <class Native>
  std::shared_ptr<Native> as() const {
    auto typed = std::dynamic_pointer_cast<Native>(get());
    if (!typed) throw TypeError("the memory resource is of another kind");
    return typed;
  }

  std::shared_ptr<MemoryResource> native;
  Canonical canonical;
};

template <class Native>
struct ResourceObject : AnyResource {
  Native& typed() const { return static_cast<Native&>(*get()); }
};

/// Lets `resource_object` wrap one more native class.
void register_resource_wrapper(nb::object (*wrap)(const std::shared_ptr<MemoryResource>&));

template <class Native>
auto bind_resource(nb::module_& module, const char* name, const char* doc) {
  register_resource_wrapper([](const std::shared_ptr<MemoryResource>& native) -> nb::object {
    if (!dynamic_cast<Native*>(native.get())) return {};
    return nb::cast(ResourceObject<Native>{{native}});
  });
  return nb::class_<ResourceObject<Native>, AnyResource>(module, name, doc);
}

/// The body of such a class's `__init__`.
template <class Native, class... Args>
void construct_resource(nb::pointer_and_handle<ResourceObject<Native>> self, const Args&... args) {
  auto native = without_gil([&] { return std::make_shared<Native>(args...); });
  new (self.p) ResourceObject<Native>{{native}};
  self.p->canonical.enrol(static_cast<MemoryResource*>(native.get()), self.h);
}

/// Between a resource, native or written in Python, and its Python object. None is null.
std::shared_ptr<MemoryResource> to_resource(nb::handle object);
ResourceLike resource_object(const std::shared_ptr<MemoryResource>& resource);

Buffer allocate_from(const AnyResource& self, nb::handle size, const Stream& stream);
void deallocate_to(const AnyResource& self, nb::handle pointer, std::size_t size,
                   const Stream& stream);

/// In C++ such a buffer has nothing that others lack.
struct VirtualMemoryBuffer : Buffer {
  explicit VirtualMemoryBuffer(Buffer buffer) : Buffer(std::move(buffer)) {}
};
bool is_virtual_memory(const MemoryResource& resource);

/// As the subclass of `Buffer` that `resource`, which may be null, hands out.
BufferObject buffer_object(Buffer buffer, const MemoryResource* resource);
Buffer buffer_from_handle(const AddressLike& pointer, const AddressLike& size,
                          const ResourceLike& mr, const AnyObject& owner, const StreamLike& stream);

/// From Buffers, or pairs of an address and a size.
std::vector<AddressRange> to_ranges(nb::handle pairs);

MaybeUuid uuid_object(const std::optional<Uuid>& uuid);
Uuid to_uuid(nb::handle object);
/// `__reduce__`, by that function of `cupola._sharing`.
nb::object reduce_shared(const char* function, nb::handle object);

void bind_resources(nb::module_& module);
void bind_pools(nb::module_& module);
void bind_managed(nb::module_& module);
void bind_virtual_memory(nb::module_& module);
void bind_sharing(nb::module_& module, nb::class_<Buffer>& buffer);

/// An int from 0 to 255, or 1, 2 or 4 bytes.
std::string to_fill_pattern(nb::handle value);

}  // namespace cupola::python
