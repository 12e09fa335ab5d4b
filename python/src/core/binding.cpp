#include "core/binding.hpp"

#include <unordered_map>

#include <cupola/graph/builder.hpp>

namespace cupola::python {
namespace {

/// Guarded by the GIL.
std::unordered_map<const void*, PyObject*>& canonical_objects() {
  static auto& objects = *new std::unordered_map<const void*, PyObject*>;
  return objects;
}

CUstream_st* foreign_stream_handle(nb::handle object) {
  nb::object answer = nb::getattr(object, "__cuda_stream__", nb::none());
  if (answer.is_none()) refuse_type("stream", "a Stream, or have __cuda_stream__", object);
  if (PyCallable_Check(answer.ptr())) answer = run_python([&] { return answer(); });
  if (!nb::isinstance<nb::tuple>(answer) || nb::len(answer) != 2 || !answer[0].equal(nb::int_{0})) {
    throw StateError("__cuda_stream__ must return (0, handle), not " +
                     nb::cast<std::string>(nb::repr(answer)));
  }
  return to_handle<CUstream_st*>(answer[1]);
}

/// A default stream's handle is the same on every device, so PyTorch's and CuPy's objects say which
/// they mean. -1 if this one does not.
int device_named_by(nb::handle stream) {
  for (const char* name : {"device_index", "device_id"}) {
    int device = -1;
    if (nb::try_cast(nb::getattr(stream, name, nb::none()), device)) return device;
  }
  return -1;
}

}  // namespace

void refuse_type(std::string_view what, std::string_view wanted, nb::handle given) {
  throw TypeError(std::string{what} + " must be " + std::string{wanted} + ", not " +
                  (PyType_HasFeature(Py_TYPE(given.ptr()), Py_TPFLAGS_HEAPTYPE)
                       ? type_name_of(given)
                       : full_type_name_of(given)));
}

Stream StreamArgument::stand_in_for(nb::handle object) {
  // A graph builder stands for its stream.
  if (const auto* builder = instance_of<GraphBuilder>(object)) return builder->stream();
  CUstream_st* handle = foreign_stream_handle(object);
  const int device = reinterpret_cast<std::uintptr_t>(handle) <= 2 ? device_named_by(object) : -1;
  const Owner owner = hold(object);
  return without_gil([&] {
    const Stream stream = Stream::borrow(handle, owner);
    return device < 0 ? stream : stream.on(Device{device});
  });
}

std::uintptr_t to_address(nb::handle object, const char* what) {
  if (PyFloat_Check(object.ptr()) || !PyNumber_Check(object.ptr())) {
    refuse_type(what, "an integer", object);
  }
  return to_size(nb::int_{object}, what);
}

std::size_t to_size(nb::handle object, const char* what) {
  const bool is_int = PyLong_CheckExact(object.ptr());
  if (!is_int && !PyIndex_Check(object.ptr())) refuse_type(what, "an integer", object);
  const nb::object number =
      is_int ? nb::borrow(object)
             : nb::steal(run_python([&] { return PyNumber_Index(object.ptr()); }));
  if (!number) nb::raise_python_error();
  const std::size_t size = PyLong_AsSize_t(number.ptr());
  if (size == SIZE_MAX && PyErr_Occurred()) {
    PyErr_Clear();
    throw OverflowError(std::string{what} + " is negative, or too large for 64 bits");
  }
  return size;
}

std::string to_text(nb::handle object, std::string_view what) {
  if (nb::isinstance<nb::str>(object)) {
    // Text read with errors="surrogateescape" goes back to the bytes it came from.
    const nb::object bytes =
        nb::steal(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape"));
    if (!bytes) nb::raise_python_error();
    return to_text(bytes, what);
  }
  if (!PyBytes_Check(object.ptr()) && !PyByteArray_Check(object.ptr())) {
    refuse_type(what, "str or bytes", object);
  }
  return std::string{BytesView{object}.text()};
}

BytesView::BytesView(nb::handle object, bool is_writable) {
  const int flags = PyBUF_C_CONTIGUOUS | (is_writable ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) nb::raise_python_error();
}

nb::object package_attribute(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

nb::object Canonical::find(const void* identity) {
  const auto found = canonical_objects().find(identity);
  // One with no references is being destroyed, and must not come back.
  if (found == canonical_objects().end()) return {};
#ifdef NB_FREE_THREADED
  return PyUnstable_TryIncRef(found->second) ? nb::steal(found->second) : nb::object{};
#else
  return Py_REFCNT(found->second) > 0 ? nb::borrow(found->second) : nb::object{};
#endif
}

void Canonical::enrol(const void* identity, nb::handle self) {
#ifdef NB_FREE_THREADED
  PyUnstable_EnableTryIncRef(self.ptr());
#endif
  canonical_objects()[identity] = self.ptr();
  identity_ = identity;
  self_ = self.ptr();
}

void Canonical::withdraw() noexcept {
  if (!identity_) return;
  const BindingsLock lock;  // A destructor is no call from Python.
  const auto found = canonical_objects().find(std::exchange(identity_, nullptr));
  if (found != canonical_objects().end() && found->second == self_)
    canonical_objects().erase(found);
}

nb::object repr_with_handle(nb::handle self) {
  return package_attribute("cupola._reprs", "describe")(self);
}

}  // namespace cupola::python
