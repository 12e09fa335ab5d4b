#pragma once

#include <cupola/array_view.hpp>

#include "core/binding.hpp"

/// The protocols by which Python's arrays are exchanged.
namespace cupola::python {

/// A `StridedMemoryView`.
struct ViewObject {
  const ArrayView& get() const;

  /// Empty only for the view that is made of nothing.
  std::optional<ArrayView> view;
  nb::object exporter;
  /// What `numpy.dtype` takes, if `view` does not say it all.
  nb::object dtype;
  /// What the producer of an empty array gave, which a layout does not keep.
  nb::object empty_strides{};
};

/// A `cupola.Array`.
struct ArrayObject : ViewObject {
  Stream stream;
};

/// The stream that will use an array, numbered as the protocols number them.
using Consumer = std::intptr_t;
inline constexpr Consumer kNoConsumer = -1;
inline constexpr Consumer kLegacyConsumer = 1;
Consumer consumer_for(const Stream& stream);

/// DLPack's table of C functions, which a type may offer. They fail with a Python error.
struct ExchangeApi {
  dlpack::Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*export_owned)(void* object, dlpack::ManagedTensorVersioned** tensor);
  void* import_owned;
  /// May be null. The tensor is good until Python runs again.
  int (*export_borrowed)(void* object, dlpack::Tensor* tensor);
  int (*current_stream)(dlpack::DeviceType type, std::int32_t device, void** stream);
};

const ExchangeApi& own_exchange_api();

/// Each is null or false if the object does not speak that protocol.
const ExchangeApi* exchange_api_of(nb::handle object);
bool has_dlpack(nb::handle object);
bool has_cuda_interface(nb::handle object);
/// Whether it speaks any that needs no look at the instance.
bool is_array_type(nb::handle object);

/// How to ask each kind of library for the stream that it is working on.
StreamQuery query_of(const ExchangeApi& api);
StreamQuery query_of_cuda_interface(nb::handle object);
/// Empty unless the object is an array of CuPy's, whose DLPack export does not name its stream.
StreamQuery query_of_cupy(nb::handle object);
/// What the `stream` entry of a `__cuda_array_interface__` means.
CUstream_st* stream_named_by(const nb::dict& interface);
/// Another library's stream, as its number alone. The result keeps it alive if its owner is found.
Stream borrow_consumer(Consumer consumer);
/// What `stream_of_arrays` learnt of the array that decided, so that a launch need not ask again.
struct FirstTensor {
  /// Null if it learnt nothing.
  PyObject* object = nullptr;
  dlpack::Tensor tensor;
  CUstream_st* stream;
};
/// The stream that the library of the first array among `objects` is working on. With no array, or
/// none that says, the default stream.
Stream stream_of_arrays(std::span<PyObject* const> objects, FirstTensor& first);

constexpr bool has_streams(dlpack::DeviceType type) {
  return type == dlpack::DeviceType::Cuda || type == dlpack::DeviceType::CudaManaged;
}

/// Refuses a tensor that is negated or conjugated in name only, which DLPack does not say.
void refuse_lazy_tensor(nb::handle object, dlpack::DataType element);
/// Refuses a bytes-like object, or a NumPy dtype, that holds objects or big-endian numbers.
void require_plain_values(nb::handle object, std::string_view what);
void require_plain_dtype(nb::handle dtype, std::string_view what);

/// An array that has been read, and what `ArrayRef` wants to know of its library's stream.
struct ReadArray {
  /// The view, with its uses ordered against that stream.
  ArrayView ordered_view() const;

  ViewObject object;
  CUstream_st* producer = nullptr;
  StreamQuery query{};
  bool is_waited_for = false;
};

ReadArray read_through_exchange_api(const ExchangeApi& api, nb::handle object);
/// The producer orders `consumer` after its own work.
ReadArray read_through_dlpack(nb::handle object, Consumer consumer);
ReadArray read_cuda_interface(nb::handle object);
ReadArray read_host_interface(nb::handle object);
/// By the first protocol that the object speaks.
ReadArray read_array(nb::handle object, Consumer consumer);

/// The element type of a NumPy dtype; `kUntyped` if DLPack has none for it.
dlpack::DataType element_of(nb::handle dtype);

[[noreturn]] void raise_buffer_error(const std::string& message);

CUPOLA_LOOSE_TYPE(NumberTuple, "tuple[int, ...]");

StridedLayout::Numbers to_numbers(nb::handle sequence);
NumberTuple to_number_tuple(std::span<const std::int64_t> numbers, std::int64_t factor = 1);
/// None if they were left to follow from C order.
std::optional<NumberTuple> strides_of(const StridedLayout& layout, std::size_t factor);

/// Makes the array ready for another library's stream, or for the host if it is in host memory.
void hand_over(const ArrayView& view, Consumer consumer);

void bind_layout(nb::module_& module);
void bind_typed_array(nb::module_& module);
/// Gives `Buffer` and `StridedMemoryView` their `__dlpack__` and `__dlpack_device__`.
void bind_dlpack_export(nb::module_& module);

}  // namespace cupola::python
