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

/// Each is null or false if the object does not speak that protocol.
const ExchangeApi* exchange_api_of(nb::handle object);
bool has_dlpack(nb::handle object);
bool has_cuda_interface(nb::handle object);
/// Whether it speaks any that needs no look at the instance.
bool is_array_type(nb::handle object);

/// The producer's current stream, or null for memory that is not a GPU's.
CUstream_st* current_stream_of(const ExchangeApi& api, dlpack::Device device);
/// Refuses a tensor whose memory is not its values, which the table does not say.
void refuse_lazy_conjugate(nb::handle object, dlpack::DataType element);

/// An array that has been read, and the stream that its user must still wait for, if any.
struct ReadArray {
  ViewObject object;
  CUstream_st* producer = nullptr;
  bool holds_up_producer = false;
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

void bind_layout(nb::module_& module);
/// Gives `Buffer` and `StridedMemoryView` their `__dlpack__` and `__dlpack_device__`.
void bind_dlpack_export(nb::module_& module);

}  // namespace cupola::python
