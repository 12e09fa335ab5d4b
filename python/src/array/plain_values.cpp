// Refusing memory whose bytes are not the values that its array shows.

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

using TensorTest = bool (*)(const void* tensor);

/// PyTorch's C++ `is_neg`, if this type of object holds its `at::Tensor` right after the header.
/// The method of that name gives up the GIL, and would add a tenth to a launch with three tensors.
TensorTest native_negation_test(nb::handle object) {
  void* library = ::dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const nb::object implementation = nb::getattr(object, "_cdata", nb::none());
  if (!library || !is_of(object, Family::Torch) || !PyLong_Check(implementation.ptr()) ||
      *reinterpret_cast<void**>(object.ptr() + 1) != to_handle<void*>(implementation)) {
    return nullptr;
  }
  return reinterpret_cast<TensorTest>(::dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE"));
}

bool answers_yes(nb::handle object, const char* method) {
  return nb::hasattr(object, method) && nb::bool_{object.attr(method)()};
}

bool is_lazily_negated(nb::handle object) {
  struct KnownType {
    PyTypeObject* type;
    TensorTest test;
  };
  // Guarded by the GIL. A launch tends to mix two types at most: tensors and parameters.
  static std::array<KnownType, 4> known{};
  for (const KnownType& each : known) {
    if (each.type != Py_TYPE(object.ptr())) continue;
    return each.test ? each.test(object.ptr() + 1) : answers_yes(object, "is_neg");
  }
  const KnownType fresh{Py_TYPE(object.ptr()), native_negation_test(object)};
  object.type().inc_ref();  // So that its address is not reused.
  std::rotate(known.begin(), known.end() - 1, known.end());
  nb::handle{std::exchange(known[0], fresh).type}.dec_ref();
  return answers_yes(object, "is_neg");
}

[[noreturn]] void refuse_objects(std::string_view what) {
  throw TypeError(std::string{what} +
                  " holds Python objects, whose bytes are addresses: convert it to numbers first");
}

[[noreturn]] void refuse_big_endian(std::string_view what) {
  throw ValueError(std::string{what} +
                   " is big-endian, and a GPU is not: convert it with "
                   "astype(array.dtype.newbyteorder('='))");
}

/// `format` is in the syntax of the `struct` module, with the names of fields between colons.
void require_plain_format(std::string_view format, std::string_view what) {
  bool is_name = false;
  bool is_big_endian = false;
  for (const char code : format) {
    if (code == ':') is_name = !is_name;
    if (is_name) continue;
    if (code == 'O') refuse_objects(what);
    if (std::string_view{"@=<>!"}.find(code) != std::string_view::npos) {
      is_big_endian = code == '>' || code == '!';
    } else if (is_big_endian && std::string_view{"hHiIlLqQnNefdgFDuw"}.find(code) != format.npos) {
      refuse_big_endian(what);
    }
  }
}

}  // namespace

void refuse_lazy_tensor(nb::handle object, dlpack::DataType element) {
  if (element.code == dlpack::TypeCode::Complex && answers_yes(object, "is_conj")) {
    raise_buffer_error("the tensor is conjugated in name only: call resolve_conj() first");
  }
  if (is_lazily_negated(object)) {
    raise_buffer_error("the tensor is negated in name only: call resolve_neg() first");
  }
}

void require_plain_dtype(nb::handle dtype, std::string_view what) {
  if (nb::bool_{nb::getattr(dtype, "hasobject", nb::none())}) refuse_objects(what);
  if (!nb::bool_{nb::getattr(dtype, "isnative", nb::bool_{true})}) refuse_big_endian(what);
}

void require_plain_values(nb::handle object, std::string_view what) {
  if (PyBytes_CheckExact(object.ptr())) return;
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_RECORDS_RO) != 0) {
    // A format cannot spell every type of NumPy's, such as dates.
    PyErr_Clear();
    return require_plain_dtype(nb::getattr(object, "dtype", nb::none()), what);
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release{&view, PyBuffer_Release};
  if (view.format) require_plain_format(view.format, what);
}

}  // namespace cupola::python
