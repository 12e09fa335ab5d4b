#include "launch/arguments.hpp"

#include <array>
#include <cmath>
#include <cstring>

namespace cupola::python {
namespace {

Argument view_integer(PyObject* number) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow == 0) return Argument::any_integer(value);

  const unsigned long long large = PyLong_AsUnsignedLongLong(number);
  if (!PyErr_Occurred()) return Argument::any_unsigned(large);
  PyErr_Clear();
  const double huge = PyLong_AsDouble(number);
  if (PyErr_Occurred()) nb::raise_python_error();
  return Argument::any_huge_integer(huge);
}

/// The type that a `struct` module format stands for.
DType dtype_of_format(std::string_view format, std::size_t size) {
  if (format == "Zf") return DType::Complex64;
  if (format == "Zd") return DType::Complex128;
  switch (format.size() == 1 ? format[0] : '\0') {
    case '?': return DType::Bool;
    case 'e': return DType::Float16;
    case 'f': return DType::Float32;
    case 'd': return DType::Float64;
    case 'F': return DType::Complex64;
    case 'D': return DType::Complex128;
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q':
    case 'n':
    case 'c': return integer_dtype(size, true);
    case 'H':
    case 'I':
    case 'L':
    case 'Q':
    case 'N': return integer_dtype(size, false);
    // ctypes describes unions and packed structures this way too.
    case 'B': return size == 1 ? DType::UInt8 : DType::Unknown;
    default: return DType::Unknown;
  }
}

/// A struct's bytes, with the type of its numbers if the `struct` module's format gives just one.
Argument view_struct(std::span<const std::byte> bytes, std::string_view format) {
  Argument argument = Argument::bytes(bytes);
  bool is_name = false;
  for (std::size_t i = 0; i < format.size(); ++i) {
    if (format[i] == ':') is_name = !is_name;
    argument.has_pointer |= !is_name && std::string_view{"Pz&X"}.find(format[i]) != format.npos;
    const std::size_t known = std::string_view{"?bBhHiIlLqQefd"}.find(format[i]);
    if (is_name || known == format.npos) continue;
    constexpr std::size_t kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 8, 8, 2, 4, 8};
    const DType field = dtype_of_format(format.substr(i, 1), kSizes[known]);
    argument.is_mixed |= argument.dtype != DType::Unknown && argument.dtype != field;
    argument.dtype = field;
  }
  argument.is_mixed |= argument.has_pointer;
  if (argument.is_mixed || format == "B") argument.dtype = DType::Unknown;
  return argument;
}

/// NumPy's float64 is a Python float, and what its functions give back for one.
Argument view_float64(double value) {
  Argument argument = Argument::any_float(value);
  argument.has_default_type = true;
  return argument;
}

/// Such as a CUdeviceptr, which converts to an int but is no index.
bool is_driver_handle(PyObject* object) {
  return is_of(object, Family::DriverHandle) && PyNumber_Check(object);
}

/// Where objects of one of NumPy's scalar types hold their value. Asking each for a buffer would
/// take several times as long as reading it there.
struct ScalarPlace {
  const PyTypeObject* type;
  DType dtype;
  std::ptrdiff_t offset;
};

/// Guarded by the GIL. A type that meets another's slot only takes the slow way.
ScalarPlace& scalar_place_for(const PyTypeObject* type) {
  static std::array<ScalarPlace, 61> places{};
  return places[reinterpret_cast<std::uintptr_t>(type) % places.size()];
}

const ScalarPlace* known_scalar_place(PyObject* object) {
  const ScalarPlace& place = scalar_place_for(Py_TYPE(object));
  return place.type == Py_TYPE(object) ? &place : nullptr;
}

void note_scalar_place(PyObject* object, const Py_buffer& view, DType dtype) {
  PyTypeObject* type = Py_TYPE(object);
  const std::ptrdiff_t offset = static_cast<char*>(view.buf) - reinterpret_cast<char*>(object);
  if (is_of(object, Family::NumpyScalar) && !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
      offset > 0 &&
      offset + view.len <= nb::cast<Py_ssize_t>(nb::handle{type}.attr("__basicsize__"))) {
    scalar_place_for(type) = {type, dtype, offset};
  }
}

Owner retain_object(const void* object) {
  const WithGil gil;
  return gil ? hold(static_cast<PyObject*>(const_cast<void*>(object))) : nullptr;
}

}  // namespace

[[gnu::hot]] PythonArguments::PythonArguments(std::string_view kernel,
                                              std::span<PyObject* const> objects,
                                              const Stream* stream,
                                              std::span<const std::string_view> names,
                                              const FirstTensor* first)
    : stream_(stream), first_(first) {
  if (objects.size() > kOnStack) many_.resize(objects.size());
  list_ = {many_.empty() ? few_ : many_.data(), objects.size()};

  for (std::size_t i = 0; i < objects.size(); ++i) {
    PyObject* object = objects[i];
    Argument& argument = list_[i];
    // Made in place: copying a struct that was just written field by field stalls the processor.
    if (is_exactly<Buffer>(object) && nb::inst_ready(object)) {
      new (&argument) Argument(keep(*nb::inst_ptr<Buffer>(object)));
    } else if (PyLong_CheckExact(object)) {
      new (&argument) Argument(view_integer(object));
    } else if (PyFloat_CheckExact(object)) {
      new (&argument) Argument(Argument::any_float(PyFloat_AsDouble(object)));
    } else if (const ScalarPlace* place = known_scalar_place(object)) {
      const char* value = reinterpret_cast<char*>(object) + place->offset;
      new (&argument) Argument(Argument::scalar(place->dtype, value));
    } else {
      const auto subject = [&] {
        return names.empty() ? std::string{kernel} + ": argument " + std::to_string(i + 1)
                             : "input '" + std::string{names[i]} + "'";
      };
      try {
        if (view_uncommon(object, argument)) continue;
      } catch (nb::python_error& error) {
        if (!error.matches(PyExc_Exception)) throw;
        nb::raise_from(error, PyExc_BufferError, "%s cannot be read: %s", subject().c_str(),
                       nb::str{error.value()}.c_str());
      } catch (const ValueError& error) {
        throw ValueError(subject() + ": " + error.what());
      } catch (const TypeError& error) {
        throw TypeError(subject() + ": " + error.what());
      }
      refuse_type(subject(),
                  "a number, a Buffer, an array, an address, None, a tuple of numbers or a struct",
                  object);
    }
  }
  if (has_default_types) [[unlikely]] {
    for (Argument& argument : list_) argument.has_default_type = true;
    // cuda.core's graphs keep the very object.
    for (std::size_t i = 0; !stream_ && i < objects.size(); ++i) {
      if (const auto buffer = copy_of<Buffer>(objects[i]); buffer && !buffer->is_closed())
        list_[i].data = &keep(buffer->keeping(hold(objects[i])));
    }
  }
}

[[gnu::hot]] bool PythonArguments::view_uncommon(PyObject* object, Argument& argument) {
  if (Py_TYPE(object) != last_type_) {
    last_type_ = Py_TYPE(object);
    last_api_ = exchange_api_of(object);
  }
  if (const ExchangeApi* api = last_api_) {
    new (&argument)
        Argument(api->export_borrowed ? view_borrowed_tensor(*api, object) : view_array(object));
  } else if (object == Py_None) {
    argument = nullptr;
  } else if (PyBool_Check(object)) {
    argument = object == Py_True;
  } else if (const Buffer* buffer = instance_of<Buffer>(object)) {
    argument = keep(*buffer);
  } else if (const auto* resource = instance_of<KernelResource>(object)) {
    argument = resources_.emplace_front(*resource);
  } else if (const auto* view = instance_of<ViewObject>(object)) {
    ArrayRef& array = room_for_array() = views_.emplace_back(view->get()).ref();
    ask_producer(array);
    argument = array;
  } else if (is_array_type(object)) {
    // One record on the host goes by value.
    const bool is_on_host = PyObject_CheckBuffer(object) && !has_cuda_interface(object);
    if (!is_on_host || !view_through_buffer_protocol(object, argument))
      argument = view_array(object);
  } else if (PyObject_CheckBuffer(object)) {
    // Before the subclasses of float and complex, since NumPy's scalars are both.
    return view_through_buffer_protocol(object, argument);
  } else if (PyTuple_Check(object)) {
    return view_tuple(object, argument);
  } else if (const Symbol* symbol = instance_of<Symbol>(object)) {
    argument = *symbol;
  } else if (PyFloat_Check(object)) {
    argument = Argument::any_float(PyFloat_AsDouble(object));
  } else if (PyComplex_Check(object)) {
    argument =
        Argument::any_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  } else if (is_of(object, Family::DriverTensorMap)) {
    constexpr std::size_t kMapSize = 128;
    const nb::bytes& copy = structs_.emplace_back(
        to_handle<const void*>(nb::handle{object}.attr("getPtr")()), kMapSize);
    argument = Argument::bytes({static_cast<const std::byte*>(copy.data()), copy.size()});
  } else if (PyIndex_Check(object) || is_driver_handle(object)) {
    argument = view_integer(nb::int_{nb::handle{object}}.ptr());
  } else if (has_dlpack(object) || has_cuda_interface(object)) {
    argument = view_array(object);
  } else {
    return false;
  }
  return true;
}

bool PythonArguments::view_tuple(PyObject* tuple, Argument& argument) {
  std::vector<Argument>& components = tuples_.emplace_front(NB_TUPLE_GET_SIZE(tuple));
  for (std::size_t i = 0; i < components.size(); ++i) {
    PyObject* item = NB_TUPLE_GET_ITEM(tuple, i);
    if (PyTuple_Check(item) || !view_uncommon(item, components[i])) return false;
  }
  argument = Argument::tuple(components);
  return true;
}

/// For the scalars of ml_dtypes, whose types the buffer protocol cannot spell.
bool PythonArguments::view_by_dtype(PyObject* object, Argument& argument) {
  const nb::handle scalar{object};
  if (!is_of(scalar, Family::NumpyScalar) || is_of(scalar, Family::NumpyRecord)) return false;
  const auto dtype = parse_dtype(nb::cast<std::string>(scalar.attr("dtype").attr("name")));
  if (dtype) argument = Argument::scalar(*dtype, nb::bytes{scalar.attr("tobytes")()}.data());
  return dtype.has_value();
}

[[gnu::hot]] const ArrayRef& PythonArguments::view_borrowed_tensor(const ExchangeApi& api,
                                                                   PyObject* object) {
  dlpack::Tensor tensor;
  if (first_ && first_->object == object && array_count_ == 0) {
    tensor = first_->tensor;
    asked_query_ = query_of(api);
    asked_device_ = tensor.device.id;
    current_stream_ = first_->stream;
  } else if (api.export_borrowed(object, &tensor) != 0) {
    nb::raise_python_error();
  }
  ArrayRef& array = *new (&room_for_array()) ArrayRef(ArrayRef::of(tensor));
  array.retain = retain_object;
  array.source = object;
  // Only the owning export says whether such elements are packed.
  if (!tensor.dtype.fills_whole_bytes()) return view_array(object);
  if (has_streams(tensor.device.type)) array.producer_query = query_of(api);
  ask_producer(array);
  refuse_lazy_tensor(object, array.element);
  return array;
}

void PythonArguments::ask_producer(ArrayRef& array) {
  if (!stream_ || array.producer || !array.producer_query || array.device_id < 0) return;
  if (array.producer_query != asked_query_ || array.device_id != asked_device_) {
    current_stream_ = array.producer_query.ask(array.producer_query.library, array.device_id);
    asked_query_ = array.producer_query;
    asked_device_ = array.device_id;
  }
  array.producer = current_stream_;
}

const Buffer& PythonArguments::keep(const Buffer& buffer) {
  if (few_buffers_.count == kOnStack) [[unlikely]] {
    return more_buffers_.emplace_front(buffer);
  }
  return *new (&few_buffers_.items[few_buffers_.count++]) Buffer(buffer);
}

const ArrayRef& PythonArguments::view_array(PyObject* object) {
  if (!consumer_) consumer_ = stream_ ? consumer_for(*stream_) : kNoConsumer;
  const ReadArray read = read_array(object, *consumer_);
  ArrayRef& array = room_for_array() = views_.emplace_back(read.object.get()).ref();
  array.producer = read.producer;
  array.producer_query = read.query;
  array.is_waited_for = read.is_waited_for;
  ask_producer(array);
  return array;
}

ArrayRef& PythonArguments::room_for_array() {
  return array_count_ < kOnStack ? few_arrays_[array_count_++] : more_arrays_.emplace_front();
}

bool PythonArguments::view_through_buffer_protocol(PyObject* object, Argument& argument) {
  if (PyFloat_Check(object)) return argument = view_float64(PyFloat_AsDouble(object)), true;
  Py_buffer view;
  if (PyObject_GetBuffer(object, &view, PyBUF_FORMAT | PyBUF_C_CONTIGUOUS) != 0) {
    PyErr_Clear();
    return view_by_dtype(object, argument);
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release{&view, PyBuffer_Release};

  std::string_view format = view.format ? view.format : "B";
  const bool is_record = format.starts_with('T');
  format.remove_prefix(std::min(format.find_first_not_of("<=@"), format.size()));
  if (is_array_type(object) && !(is_record && view.len == view.itemsize)) return false;
  require_plain_values(object, "the value");

  const DType dtype = view.ndim == 0 ? dtype_of_format(format, view.len) : DType::Unknown;
  if (dtype != DType::Unknown) {
    argument = Argument::scalar(dtype, view.buf);
    note_scalar_place(object, view, dtype);
  } else if (view.ndim == 0 && (format == "P" || format == "z" || format.starts_with('&'))) {
    argument = Argument::address(*static_cast<const std::uintptr_t*>(view.buf));
  } else if (is_of(object, Family::NumpyScalar) && !is_of(object, Family::NumpyRecord)) {
    return view_by_dtype(object, argument);
  } else {
    const nb::bytes& copy = structs_.emplace_back(view.buf, view.len);
    argument = view_struct({static_cast<const std::byte*>(copy.data()), copy.size()}, format);
  }
  return true;
}

}  // namespace cupola::python
