#include <charconv>

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

using dlpack::DeviceType;

PyObject* interned(const char* name) { return PyUnicode_InternFromString(name); }

struct ProtocolNames {
  PyObject* dlpack = interned("__dlpack__");
  PyObject* dlpack_device = interned("__dlpack_device__");
  PyObject* cuda_interface = interned("__cuda_array_interface__");
  PyObject* host_interface = interned("__array_interface__");
  PyObject* stream_keyword = Py_BuildValue("(N)", interned("stream"));
  PyObject* both_keywords = Py_BuildValue("(NN)", interned("stream"), interned("max_version"));
  PyObject* version = Py_BuildValue("(II)", dlpack::kVersion.major, dlpack::kVersion.minor);
};

const ProtocolNames& protocol() {
  static const ProtocolNames all;
  return all;
}

/// What `__dlpack__` is given as its stream.
nb::object stream_for(nb::handle object, Consumer consumer) {
  // NumPy has no streams, even for managed memory.
  if (is_of(object, Family::NumpyArray)) return nb::none();
  const nb::object device = object.attr(nb::handle{protocol().dlpack_device})();
  if (!has_streams(DeviceType{nb::cast<int>(nb::int_{device[0]})})) return nb::none();
  // JAX hands -1 to the driver as if it were a stream. Given none, it waits for the array.
  if (consumer == kNoConsumer && is_of(object, Family::Jax)) return nb::none();
  return nb::int_{consumer};
}

nb::object request_capsule(nb::handle object, nb::handle stream) {
  PyObject* arguments[] = {object.ptr(), stream.ptr(), protocol().version};
  const auto ask = [&](PyObject* keywords) {
    return run_python(
        [&] { return PyObject_VectorcallMethod(protocol().dlpack, arguments, 1, keywords); });
  };
  PyObject* capsule = ask(protocol().both_keywords);
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {  // Older than DLPack 1.
    PyErr_Clear();
    capsule = ask(protocol().stream_keyword);
  }
  if (!capsule) nb::raise_python_error();
  return nb::steal(capsule);
}

template <class Managed>
Managed* capsule_content(nb::handle capsule, const char* name) {
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

/// A capsule that is never marked as used calls the deleter itself, and with the GIL.
ArrayView view_of_capsule(nb::handle capsule, nb::handle exporter) {
  using Versioned = dlpack::ManagedTensorVersioned;
  Owner owner = hold(exporter, capsule);
  if (const auto* managed = capsule_content<Versioned>(capsule, "dltensor_versioned")) {
    if (managed->version.major != dlpack::kVersion.major) {
      raise_buffer_error("DLPack " + std::to_string(managed->version.major) + " is not supported");
    }
    return ArrayView::borrow(*managed, std::move(owner));
  }
  const auto* managed = capsule_content<dlpack::ManagedTensor>(capsule, "dltensor");
  if (!managed) raise_buffer_error("__dlpack__ did not return an unused DLPack capsule");
  return ArrayView::borrow(managed->tensor, std::move(owner));
}

/// The type and the size of an element such as "<f4".
std::pair<dlpack::DataType, std::size_t> parse_typestr(std::string_view text) {
  std::size_t size = 0;
  if (text.size() > 2) std::from_chars(text.data() + 2, text.data() + text.size(), size);
  if (size == 0 || text[1] == 'O' || (text[0] == '>' && (size > 1 || text[1] == 'U'))) {
    raise_buffer_error("elements of type '" + std::string{text} + "' cannot be used on a GPU");
  }
  if (text[1] == 'U') size *= 4;
  // In the order of DLPack's codes.
  const std::size_t code = std::string_view{"iuf  cb"}.find(text[1]);
  const dlpack::DataType type{dlpack::TypeCode(code), std::uint8_t(8 * size), 1};
  const bool is_known = type.size() == size && to_dtype(type) != DType::Unknown;
  return {is_known ? type : dlpack::kUntyped, size};
}

/// What NumPy's interface and CUDA's have in common.
ViewObject view_of_interface(nb::handle object, const nb::dict& interface,
                             std::optional<dlpack::Device> device) {
  const auto optional = [&](const char* key) { return interface.get(key, nb::none()); };
  if (!optional("mask").is_none()) raise_buffer_error("an array with a mask is not supported");
  if (!nb::isinstance<nb::tuple>(optional("data"))) {
    raise_buffer_error("the array's interface does not give its address");
  }
  nb::object dtype = interface["typestr"];
  auto [element, size] = parse_typestr(nb::cast<std::string_view>(dtype));
  if (element == dlpack::kUntyped) {
    // A typestr cannot spell a record's fields, or a type such as bfloat16.
    const nb::object own = nb::getattr(object, "dtype", nb::none());
    require_plain_dtype(own, "the array");
    if (nb::hasattr(own, "fields")) element = element_of(dtype = own);
  }
  StridedLayout::Numbers shape = to_numbers(interface["shape"]);
  const nb::object strides = optional("strides");
  StridedLayout layout = strides.is_none() ? StridedLayout{std::move(shape), size}
                                           : StridedLayout::from_byte_strides(
                                                 std::move(shape), to_numbers(strides), size);
  const std::uintptr_t address = to_address(interface["data"][0], "the array's address");
  const ArrayViewOptions options{element, static_cast<bool>(nb::bool_{interface["data"][1]})};
  const Owner owner = hold(object);
  nb::object empty_strides;
  if (layout.volume() == 0 && !strides.is_none()) {
    StridedLayout::Numbers steps = to_numbers(strides);
    for (std::int64_t& step : steps) step /= static_cast<std::int64_t>(size);
    empty_strides = to_number_tuple(steps);
  }
  return {without_gil([&] {
            return ArrayView::borrow(address, std::move(layout), options, owner, device);
          }),
          nb::borrow(object), dtype, empty_strides};
}

/// Cupola's own objects know more of their streams than a capsule can say.
std::optional<ViewObject> view_of_own(nb::handle object) {
  if (const auto* other = instance_of<ViewObject>(object)) {
    return ViewObject{other->get(), nb::borrow(object), other->dtype};
  }
  const auto buffer = copy_of<Buffer>(object);
  if (!buffer) return std::nullopt;
  // With its stride spelled out, as in its DLPack export.
  StridedLayout layout{{static_cast<std::int64_t>(buffer->size())}, {1}, 1};
  const ArrayViewOptions options{.element = dlpack::to_data_type(DType::Int8)};
  return ViewObject{without_gil([&] { return ArrayView{*buffer, std::move(layout), options}; }),
                    nb::borrow(object)};
}

nb::dict interface_of(nb::handle object, PyObject* name) {
  const nb::object interface = nb::getattr(object, name, nb::none());
  if (!nb::isinstance<nb::dict>(interface)) {
    raise_buffer_error(std::string{"the object has no "} + nb::str{nb::handle{name}}.c_str());
  }
  return nb::borrow<nb::dict>(interface);
}

}  // namespace

void raise_buffer_error(const std::string& message) {
  PyErr_SetString(PyExc_BufferError, message.c_str());
  nb::raise_python_error();
}

const ExchangeApi* exchange_api_of(nb::handle object) {
  const auto* api = static_cast<const ExchangeApi*>(facts_of(object).exchange_api);
  while (api && api->version.major != dlpack::kVersion.major) api = api->older;
  // Cupola's own objects know more than a table can say.
  return api == &own_exchange_api() ? nullptr : api;
}

bool has_dlpack(nb::handle object) {
  return facts_of(object).has_dlpack || nb::hasattr(object, protocol().dlpack);
}

bool has_cuda_interface(nb::handle object) {
  return facts_of(object).has_cuda_interface || nb::hasattr(object, protocol().cuda_interface);
}

bool is_array_type(nb::handle object) {
  const TypeFacts facts = facts_of(object);
  // Some releases of NumPy give its scalars `__dlpack__` too.
  return (facts.has_dlpack || facts.has_cuda_interface) && !facts.is(Family::NumpyScalar);
}

ArrayView ReadArray::ordered_view() const {
  return producer || query ? object.get().produced_on(producer, query) : object.get();
}

ReadArray read_through_exchange_api(const ExchangeApi& api, nb::handle object) {
  dlpack::ManagedTensorVersioned* tensor = nullptr;
  if (api.export_owned(object.ptr(), &tensor) != 0) nb::raise_python_error();
  const nb::capsule capsule{tensor, "dltensor_versioned", [](void* content) noexcept {
                              auto* self = static_cast<dlpack::ManagedTensorVersioned*>(content);
                              if (self->deleter) self->deleter(self);
                            }};
  const ArrayView view = view_of_capsule(capsule, object);
  refuse_lazy_tensor(object, view.element());
  return {.object = {view, nb::borrow(object)},
          .query = has_streams(view.device().type) ? query_of(api) : StreamQuery{}};
}

ReadArray read_through_dlpack(nb::handle object, Consumer consumer) {
  if (std::optional<ViewObject> own = view_of_own(object)) {
    hand_over(own->get(), consumer);
    return {std::move(*own)};
  }
  // A library that can be asked for its stream is ordered both ways by Cupola itself.
  const StreamQuery query = query_of_cupy(object);
  const nb::object stream = query ? nb::int_{kNoConsumer} : stream_for(object, consumer);
  ReadArray array{{view_of_capsule(request_capsule(object, stream), object), nb::borrow(object)}};
  const ArrayView& view = array.object.get();
  if (is_of(object, Family::Torch)) refuse_lazy_tensor(object, view.element());
  if (!has_streams(view.device().type) || is_of(object, Family::NumpyArray)) return array;
  array.query = query;
  array.producer = query ? nullptr : kAnyStream;
  array.is_waited_for = !query && consumer != kNoConsumer;
  return array;
}

ReadArray read_cuda_interface(nb::handle object) {
  const nb::dict interface = interface_of(object, protocol().cuda_interface);
  CUstream_st* producer = stream_named_by(interface);
  return {view_of_interface(object, interface, std::nullopt), producer,
          query_of_cuda_interface(object)};
}

ReadArray read_host_interface(nb::handle object) {
  return {view_of_interface(object, interface_of(object, protocol().host_interface),
                            dlpack::Device{DeviceType::Cpu, 0})};
}

ReadArray read_array(nb::handle object, Consumer consumer) {
  if (const ExchangeApi* api = exchange_api_of(object))
    return read_through_exchange_api(*api, object);
  if (has_dlpack(object)) {
    const auto has_other = [&] {
      return has_cuda_interface(object) || nb::hasattr(object, protocol().host_interface);
    };
    try {
      return read_through_dlpack(object, consumer);
    } catch (nb::python_error& error) {
      // DLPack has no records, which the interfaces have.
      if (!error.matches(PyExc_BufferError) || is_of(object, Family::Torch) || !has_other()) throw;
    } catch (const Error& error) {
      // Such as CuPy's strides for a reversed array, which wrap around.
      if (error.domain() != ErrorDomain::Cupola || !has_other()) throw;
    }
  }
  if (has_cuda_interface(object)) return read_cuda_interface(object);
  if (nb::hasattr(object, protocol().host_interface)) return read_host_interface(object);
  raise_buffer_error("the input object does not support any data exchange protocol");
}

dlpack::DataType element_of(nb::handle dtype) {
  if (!nb::bool_{dtype.attr("isnative")}) return dlpack::kUntyped;
  return dlpack::parse_data_type(nb::cast<std::string>(dtype.attr("name")))
      .value_or(dlpack::kUntyped);
}

}  // namespace cupola::python
