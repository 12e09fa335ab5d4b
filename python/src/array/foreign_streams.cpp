// Which stream another library is working on.

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

CUstream_st* or_legacy(void* stream) {
  return static_cast<CUstream_st*>(stream ? stream : reinterpret_cast<void*>(kLegacyConsumer));
}

/// Graphs and views ask without the GIL. Once the interpreter is exiting, no library is working.
template <CUstream_st* (*kAsk)(const void*, int)>
CUstream_st* ask_with_gil(const void* library, int device) {
  if (holds_gil()) return kAsk(library, device);
  const WithGil gil;
  if (!gil) return nullptr;
  const BindingsLock lock;
  return run_python([&] { return kAsk(library, device); });
}

CUstream_st* ask_exchange_api(const void* api, int device) {
  void* stream = nullptr;
  if (static_cast<const ExchangeApi*>(api)->current_stream(dlpack::DeviceType::Cuda, device,
                                                           &stream))
    nb::raise_python_error();
  return or_legacy(stream);
}

CUstream_st* ask_cuda_interface(const void* array, int) {
  const nb::handle object{static_cast<PyObject*>(const_cast<void*>(array))};
  return stream_named_by(nb::dict{object.attr("__cuda_array_interface__")});
}

CUstream_st* ask_cupy(const void*, int device) {
  static PyObject* get_current = nullptr;  // Guarded by the GIL.
  if (!get_current)
    get_current = package_attribute("cupy.cuda", "get_current_stream").release().ptr();
  return or_legacy(to_handle<void*>(nb::handle{get_current}(device).attr("ptr")));
}

/// The current stream of a library, if that has been imported and this is its handle.
nb::object current_stream_with(Consumer handle, const char* module, const char* getter,
                               const char* attribute) {
  const nb::object library = nb::steal(PyImport_GetModule(nb::str{module}.ptr()));
  if (!library) return nb::none();
  // Asking PyTorch would start its CUDA.
  if (const nb::object is_started = nb::getattr(library, "is_initialized", nb::none());
      !is_started.is_none() && !nb::bool_{is_started()}) {
    return nb::none();
  }
  const nb::object stream = library.attr(getter)();
  return stream.attr(attribute).equal(nb::int_{handle}) ? stream : nb::none();
}

/// Null if the object is no array on a GPU, or its library does not say.
[[gnu::hot]] CUstream_st* current_stream_of(PyObject* object, FirstTensor& first) {
  if (const ExchangeApi* api = exchange_api_of(object); api && api->export_borrowed) {
    if (api->export_borrowed(object, &first.tensor) != 0)
      return PyErr_Clear(), nullptr;  // The launch will say why.
    if (!has_streams(first.tensor.device.type)) return nullptr;
    first.object = object;
    return first.stream = ask_exchange_api(api, first.tensor.device.id);
  }
  if (const auto* view = instance_of<ViewObject>(object)) {
    const ArrayRef& array = view->get().ref();
    return array.producer_query
               ? array.producer_query.ask(array.producer_query.library, array.device_id)
               : array.producer;
  }
  if (!is_array_type(object) && !has_cuda_interface(object)) return nullptr;
  if (is_of(object, Family::Cupy))
    return ask_cupy(nullptr, nb::cast<int>(nb::handle{object}.attr("device").attr("id")));
  if (is_of(object, Family::Torch)) {
    const nb::handle tensor{object};
    if (!nb::bool_{tensor.attr("is_cuda")}) return nullptr;
    return or_legacy(
        to_handle<void*>(package_attribute("torch.cuda", "current_stream")(tensor.attr("device"))
                             .attr("cuda_stream")));
  }
  return has_dlpack(object) || !has_cuda_interface(object) ? nullptr
                                                           : ask_cuda_interface(object, 0);
}

}  // namespace

[[gnu::hot]] Stream stream_of_arrays(std::span<PyObject* const> objects, FirstTensor& first) {
  // Guarded by the GIL, and never freed. Wrapping a stream takes longer than a launch.
  static auto& last = *new std::optional<Stream>;
  static CUstream_st* last_handle = nullptr;
  int device = -1;
  for (PyObject* object : objects) {
    if (PyLong_CheckExact(object) || PyFloat_CheckExact(object)) continue;
    if (is_exactly<ArrayObject>(object)) {
      const Stream& own = nb::cast<const ArrayObject&>(nb::handle{object}).stream;
      if (reinterpret_cast<Consumer>(own.handle()) > kLegacyConsumer || own.context().is_green())
        return own;
      device = nb::cast<const ArrayObject&>(nb::handle{object}).get().ref().device_id;
    } else if (is_exactly<Buffer>(object)) {
      const Buffer* buffer = instance_of<Buffer>(object);
      if (device < 0 && buffer && !buffer->is_closed()) device = buffer->device_id();
    } else if (CUstream_st* handle = current_stream_of(object, first);
               handle && handle != kAnyStream) {
      if (handle == last_handle) return *last;
      first.object = nullptr;  // Python may run now, and change the tensor.
      const auto consumer = reinterpret_cast<Consumer>(handle);
      const Stream stream =
          consumer == kLegacyConsumer ? Stream::legacy_default() : borrow_consumer(consumer);
      last = stream;
      last_handle = handle;
      return stream;
    }
  }
  return without_gil(
      [&] { return Stream::default_for(device < 0 ? Device::current() : Device{device}); });
}

StreamQuery query_of(const ExchangeApi& api) { return {ask_with_gil<ask_exchange_api>, &api}; }

StreamQuery query_of_cuda_interface(nb::handle object) {
  return {ask_with_gil<ask_cuda_interface>, object.ptr()};
}

StreamQuery query_of_cupy(nb::handle object) {
  return {is_of(object, Family::Cupy) ? ask_with_gil<ask_cupy> : nullptr, nullptr};
}

CUstream_st* stream_named_by(const nb::dict& interface) {
  const nb::object stream = interface.get("stream", nb::none());
  // Numba, and the interface's older versions, name no stream when they mean the default one.
  if (stream.is_none()) return or_legacy(nullptr);
  auto* named = to_handle<CUstream_st*>(stream);
  if (!named) raise_buffer_error("the array's stream is 0, which is ambiguous");
  return named;
}

Stream borrow_consumer(Consumer consumer) {
  constexpr Consumer kLastDefault = 2;
  nb::object owner = nb::none();
  if (consumer > kLastDefault) {
    owner = current_stream_with(consumer, "torch.cuda", "current_stream", "cuda_stream");
    if (owner.is_none())
      owner = current_stream_with(consumer, "cupy.cuda", "get_current_stream", "ptr");
  }
  return without_gil([consumer, held = hold(owner)] {
    return Stream::borrow(reinterpret_cast<CUstream_st*>(consumer), held);
  });
}

Consumer consumer_for(const Stream& stream) {
  // A producer that made a capture wait for work outside it would spoil it.
  if (!stream.orders_arrays() || without_gil([&] { return stream.is_capturing(); }))
    return kNoConsumer;
  return std::max(reinterpret_cast<Consumer>(stream.handle()), kLegacyConsumer);
}

}  // namespace cupola::python
