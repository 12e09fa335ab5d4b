#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <cupola/core/error.hpp>
#include <cupola/device/stream.hpp>

#include "core/interpreter.hpp"
#include "core/types.hpp"

namespace nanobind::detail {

/// Gives a call its own reference to an object that can be closed. Another thread may close the
/// Python object while the call runs without the GIL. Only a parameter that is not `const`, as that
/// of `close` itself, is the object's own.
///
/// The copy dies with the caster, so write `nb::cast<T>`: `nb::cast<const T&>` would dangle.
template <class T>
  requires requires(const T& handle) { handle.identity(), handle.is_closed(); }
struct type_caster<T> : type_caster_base<T> {
  template <class Wanted>
  static constexpr bool kIsConst =
      std::is_const_v<std::remove_pointer_t<std::remove_reference_t<Wanted>>>;
  template <class Wanted>
  using Cast = std::conditional_t<kIsConst<Wanted>, Wanted, precise_cast_t<Wanted>>;

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    if (!type_caster_base<T>::from_python(source, flags, cleanup)) return false;
    // The `self` of an `__init__` has not been constructed yet.
    if (flags & static_cast<uint32_t>(cast_flags::construct)) return true;
    if (const T* original = type_caster_base<T>::operator T*()) copy_.emplace(*original);
    return true;
  }

  operator T*() { return copy_.reset(), type_caster_base<T>::operator T*(); }
  operator T&() { return copy_.reset(), type_caster_base<T>::operator T&(); }
  using type_caster_base<T>::operator T&&;
  operator const T*() { return copy_ ? &*copy_ : nullptr; }
  operator const T&() { return *copy_; }

 private:
  std::optional<T> copy_;
};

}  // namespace nanobind::detail

/// What the files of bindings share.
namespace cupola::python {

using namespace nb::literals;

void bind_devices(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_parking(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_object_code(nb::module_& module);
void bind_compilers(nb::module_& module);
void bind_caches(nb::module_& module);
void bind_launch(nb::module_& module);
void bind_host_launch(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_system(nb::module_& module);
void bind_device_resources(nb::module_& module);
void bind_textures(nb::module_& module);
void bind_tensor_maps(nb::module_& module);
void bind_graphics(nb::module_& module);

/// Any object, which the stubs show as `Name`. The function that takes it does the checking.
#define CUPOLA_LOOSE_TYPE(Type, Name)                        \
  class Type : public nb::object {                           \
    static bool accepts(PyObject*) { return true; }          \
    NB_OBJECT_DEFAULT(Type, nb::object, Name, accepts)       \
    Type(nb::object other) : nb::object(std::move(other)) {} \
  }

CUPOLA_LOOSE_TYPE(StreamLike, "cupola.typing.IsStreamType");
CUPOLA_LOOSE_TYPE(DeviceObject, "cupola._core.Device");
CUPOLA_LOOSE_TYPE(DeviceLike, "cupola._core.Device | int");
CUPOLA_LOOSE_TYPE(AddressLike, "typing.SupportsInt");
CUPOLA_LOOSE_TYPE(AnyObject, "typing.Any");

[[noreturn]] void refuse_type(std::string_view what, std::string_view wanted, nb::handle given);

/// There is one Python object for each device.
DeviceObject device_object(Device device);
/// From a `Device`, an ordinal, or None for the current one.
Device to_device(nb::handle device);

/// Faster than `nb::isinstance`, and false for a subclass.
template <class T>
[[gnu::always_inline]] inline bool is_exactly(nb::handle object) {
  static const PyObject* type = nullptr;  // Guarded by the GIL.
  if (!type) [[unlikely]] {
    type = nb::type<T>().ptr();
  }
  return reinterpret_cast<PyObject*>(Py_TYPE(object.ptr())) == type;
}

/// Null unless `object` is a `T`.
template <class T>
[[gnu::always_inline]] inline T* instance_of(nb::handle object) {
  const bool matches = is_exactly<T>(object) || nb::isinstance<T>(object);
  return matches && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

/// A reference of the caller's own to a `T`, which stays open if another thread closes `object`.
template <class T>
std::optional<T> copy_of(nb::handle object) {
  const T* original = instance_of<T>(object);
  return original ? std::optional<T>{*original} : std::nullopt;
}

/// A `Stream`, a `GraphBuilder`'s, or one borrowed through `__cuda_stream__`.
class StreamArgument {
 public:
  explicit StreamArgument(nb::handle object) : stream_(stream_of(object)) {}
  StreamArgument(const StreamArgument&) = delete;

  operator const Stream&() const noexcept { return stream_; }

 private:
  static Stream stream_of(nb::handle object) {
    const Stream* own = instance_of<Stream>(object);
    return own ? *own : stand_in_for(object);
  }
  static Stream stand_in_for(nb::handle object);

  Stream stream_;
};

/// From an int, or from anything that converts to one, such as a handle of `cuda.bindings`.
std::uintptr_t to_address(nb::handle object, const char* what);

template <class Pointer>
Pointer to_handle(nb::handle object) {
  return reinterpret_cast<Pointer>(to_address(object, "handle"));
}

/// A count that must not be negative: `OverflowError` or `TypeError` otherwise.
std::size_t to_size(nb::handle object, const char* what);

/// From `str` (as UTF-8), or from `bytes`.
std::string to_text(nb::handle object, std::string_view what);

inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes{bytes.data(), bytes.size()}; }

/// The contiguous memory of a bytes-like object.
class BytesView {
 public:
  explicit BytesView(nb::handle object, bool is_writable = false);
  BytesView(const BytesView&) = delete;
  ~BytesView() { PyBuffer_Release(&view_); }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }
  std::string_view text() const { return {static_cast<const char*>(view_.buf), bytes().size()}; }

 private:
  Py_buffer view_{};
};

/// An attribute of one of the package's modules, imported when first needed.
nb::object package_attribute(const char* module, const char* name);

/// Lets a wrapper be found again by its native identity, so that `a.b is a.b`.
class Canonical {
 public:
  Canonical() = default;
  Canonical(Canonical&&) noexcept {}  // A wrapper enrols only once it has its Python object.
  ~Canonical() { withdraw(); }

  static nb::object find(const void* identity);
  void enrol(const void* identity, nb::handle self);
  void withdraw() noexcept;

 private:
  const void* identity_ = nullptr;
  PyObject* self_ = nullptr;
};

template <class Class>
Class& refuse_construction(Class& type, const char* how_to_get_one) {
  return type.def(
      "__init__", [how_to_get_one](nb::handle self, const nb::args&, const nb::kwargs&) {
        throw StateError(std::string{nb::cast<std::string>(self.type().attr("__name__"))} +
                         " objects cannot be instantiated directly. " + how_to_get_one);
      });
}

template <class T, class... Bases, class Hash>
void define_equality(nb::class_<T, Bases...>& type, Hash hash) {
  type.def(
      "__eq__", [](const T& a, const T& b) { return a == b; }, nb::is_operator(),
      nb::sig("def __eq__(self, other: object, /) -> bool"));
  type.def("__hash__", [hash](const T& self) { return std::uintptr_t(hash(self)); });
}

/// `close`, `is_closed` and an integer `handle`.
template <class T, class... Bases>
void define_handle(nb::class_<T, Bases...>& type) {
  type.def("close", [](T& self) { self.close(); }, "Drop this reference. It may be repeated.");
  type.def_prop_ro(
      "is_closed", [](const T& self) { return self.is_closed(); },
      "Whether close() has been called.");
  type.def_prop_ro(
      "handle", [](const T& self) { return std::uintptr_t(self.handle()); },
      "The native handle as an integer; 0 once closed.");
}

/// "<Name handle=0x...>", with whatever else cuda.core shows of that class.
nb::object repr_with_handle(nb::handle self);

}  // namespace cupola::python
