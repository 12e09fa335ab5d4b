#include <cupola/array_view.hpp>

#include "array/array_order.hpp"
#include "array/layout_arithmetic.hpp"
#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {

struct ArrayViewState {
  static constexpr const char* kKind = "ArrayView";

  /// What all the views of one array share.
  struct Memory {
    /// The address of offset 0, and how many bytes before and after it belong to the array.
    std::uintptr_t origin;
    std::int64_t before;
    std::int64_t after;
    dlpack::Device device;
    Owner owner;
    /// The owner, if that is a buffer.
    const Buffer* buffer = nullptr;
    Producer producer{};
  };

  Memory memory;
  StridedLayout layout;
  bool is_read_only;
  ArrayRef ref{};
};

}  // namespace detail

using detail::ArrayViewState;
using detail::state_of;
using dlpack::DeviceType;

namespace {

/// How many bytes before and after offset 0 a layout reaches.
std::pair<std::int64_t, std::int64_t> reach_of(const StridedLayout& layout) {
  const auto [lowest, highest] = layout.offset_bounds();
  const auto width = static_cast<std::int64_t>(layout.item_size());
  return {-lowest * width, (highest + 1) * width};
}

ArrayView make_array_view(ArrayViewState::Memory memory, StridedLayout layout,
                          ArrayViewOptions options) {
  const std::size_t width = layout.item_size();
  if (options.element != dlpack::kUntyped && options.element.size() != width) {
    detail::fail<ValueError>("the layout's itemsize ({}) does not match that of {} ({})", width,
                             to_string(options.element), options.element.size());
  }
  const auto [before, after] = reach_of(layout);
  if (layout.volume() != 0 && before > memory.before) {
    detail::fail<ValueError>("the layout reaches before the memory: its min_offset is {}",
                             layout.offset_bounds().first);
  }
  if (layout.volume() != 0 && after > memory.after) {
    detail::fail<ValueError>(
        "Buffer size is too small for the layout. Expected at least {} bytes, got {} bytes.", after,
        memory.after);
  }
  const auto state = std::make_shared<ArrayViewState>(
      ArrayViewState{std::move(memory), std::move(layout), options.is_read_only});
  const dlpack::Device device = state->memory.device;
  state->ref = {.address = state->memory.origin + state->layout.offset() * width,
                .size = state->layout.volume() * width,
                .element = options.element,
                .item_size = width,
                .ndim = static_cast<int>(state->layout.ndim()),
                .shape = state->layout.shape().data(),
                .strides = state->layout.strides().data(),
                .is_contiguous = state->layout.is_c_contiguous(),
                .device_id = device.type == DeviceType::Cuda ? device.id : -1,
                .producer = state->memory.producer.stream,
                .producer_query = state->memory.producer.query,
                .producer_context = state->memory.producer.context,
                .buffer = state->memory.buffer,
                .retain = [](const void* owner) { return *static_cast<const Owner*>(owner); },
                .source = &state->memory.owner};
  return detail::Access::wrap<ArrayView>(state);
}

dlpack::Device device_of(std::uintptr_t address) {
  // The protocols give an empty array a null address, which belongs nowhere.
  if (address == 0) return {DeviceType::Cuda, Device::current().id()};
  const detail::PointerFacts facts = detail::pointer_facts(address);
  if (facts.is_managed) return {DeviceType::CudaManaged, 0};
  if (facts.is_host) return {facts.is_known ? DeviceType::CudaHost : DeviceType::Cpu, 0};
  return {DeviceType::Cuda, facts.device};
}

dlpack::Device device_of(const Buffer& buffer) {
  if (!buffer.is_device_accessible()) return {DeviceType::Cpu, 0};
  if (!buffer.is_host_accessible()) return {DeviceType::Cuda, buffer.device_id()};
  return {buffer.is_managed() ? DeviceType::CudaManaged : DeviceType::CudaHost, 0};
}

ArrayViewState::Memory memory_of(const Buffer& buffer) {
  const std::uintptr_t address = state_of(buffer).resident_address();
  if (buffer.is_input()) {
    detail::fail<ValueError>("{} has no memory to view", detail::input_of(buffer)->describe());
  }
  const auto held = std::make_shared<Buffer>(buffer);
  return {address,           0,    static_cast<std::int64_t>(buffer.size()),
          device_of(buffer), held, held.get()};
}

using Versioned = dlpack::ManagedTensorVersioned;

ArrayView view_of_tensor(const dlpack::Tensor& tensor, Owner owner, std::uint64_t flags) {
  if (tensor.ndim < 0 || std::size_t(tensor.ndim) > StridedLayout::kMostAxes) {
    detail::fail<ValueError>("a DLPack tensor cannot have {} dimensions", tensor.ndim);
  }
  if ((flags & Versioned::kIsCopied) != 0) {
    throw ValueError(
        "the array's library exported a copy, so writes would be lost: make the copy yourself");
  }
  if (!tensor.dtype.fills_whole_bytes() && (flags & Versioned::kIsPadded) == 0) {
    detail::fail<ValueError>("elements of {} are packed several to a byte: view them as bytes",
                             to_string(tensor.dtype));
  }
  StridedLayout::Numbers shape(tensor.shape, tensor.shape + tensor.ndim);
  const std::size_t width = tensor.dtype.size();
  return ArrayView::borrow(
      reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
      tensor.strides && tensor.ndim > 0
          ? StridedLayout{std::move(shape), {tensor.strides, tensor.strides + tensor.ndim}, width}
          : StridedLayout{std::move(shape), width},
      {tensor.dtype, (flags & Versioned::kReadOnly) != 0}, std::move(owner), tensor.device);
}

/// A tensor of either generation, together with the view that it describes.
template <class Managed>
Managed* export_tensor(const ArrayView& view) {
  struct Export {
    Managed managed;
    ArrayView view;
  };
  if (view.element() == dlpack::kUntyped) {
    throw ValueError("DLPack cannot describe the array: it has no element type that DLPack knows");
  }
  const StridedLayout& layout = view.layout();
  auto* exported = new Export{{}, view};
  exported->managed.tensor = {reinterpret_cast<void*>(view.address()),
                              view.device(),
                              static_cast<std::int32_t>(layout.ndim()),
                              view.element(),
                              const_cast<std::int64_t*>(layout.shape().data()),
                              const_cast<std::int64_t*>(layout.strides().data()),
                              0};
  exported->managed.context = exported;
  exported->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->context); };
  return &exported->managed;
}

}  // namespace

ArrayRef ArrayRef::of(const dlpack::Tensor& tensor) noexcept {
  const std::span shape{tensor.shape, static_cast<std::size_t>(tensor.ndim)};
  std::size_t size = tensor.dtype.size();
  for (const std::int64_t extent : shape) size *= extent;
  return {.address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
          .size = size,
          .element = tensor.dtype,
          .item_size = tensor.dtype.size(),
          .ndim = tensor.ndim,
          .shape = tensor.shape,
          .strides = tensor.strides,
          .is_contiguous = size == 0 || detail::is_in_c_order(shape, tensor.strides),
          .device_id = tensor.device.type == DeviceType::Cuda ? tensor.device.id : -1};
}

ArrayView::ArrayView(const Buffer& buffer, StridedLayout layout, ArrayViewOptions options)
    : ArrayView(make_array_view(memory_of(buffer), std::move(layout), options)) {}

ArrayView::ArrayView(const Buffer& buffer)
    : ArrayView(buffer, {{static_cast<std::int64_t>(buffer.size())}, 1},
                {.element = dlpack::to_data_type(DType::Int8)}) {}

ArrayView ArrayView::allocate(StridedLayout layout, dlpack::DataType element,
                              const Stream& stream) {
  const Buffer buffer{static_cast<std::size_t>(reach_of(layout).second) * (layout.volume() != 0),
                      stream};
  ArrayViewState::Memory memory = memory_of(buffer);
  memory.producer = {.stream = stream.handle() ? stream.handle() : CU_STREAM_LEGACY,
                     .device = buffer.device_id(),
                     .context = stream.context().handle()};
  return make_array_view(std::move(memory), std::move(layout), {element});
}

ArrayView ArrayView::borrow(std::uintptr_t address, StridedLayout layout, ArrayViewOptions options,
                            Owner owner, std::optional<dlpack::Device> device) {
  const bool is_on_gpu = device && device->type == DeviceType::Cuda;
  if (layout.volume() != 0 &&
      (address == 0 || (is_on_gpu && !detail::may_be_device_address(address)))) {
    throw ValueError("the array has elements but no storage: pass the tensor that holds its data");
  }
  const auto [before, after] = reach_of(layout);
  return make_array_view(
      {address, before, after, device ? *device : device_of(address), std::move(owner)},
      std::move(layout), options);
}

ArrayView ArrayView::borrow(const dlpack::Tensor& tensor, Owner owner, bool is_read_only) {
  return view_of_tensor(tensor, std::move(owner), is_read_only ? Versioned::kReadOnly : 0);
}

ArrayView ArrayView::borrow(const Versioned& tensor, Owner owner) {
  if (tensor.version.major != dlpack::kVersion.major) {
    detail::fail<ValueError>("DLPack {} is not supported", tensor.version.major);
  }
  return view_of_tensor(tensor.tensor, std::move(owner), tensor.flags);
}

ArrayView ArrayView::from_dlpack(dlpack::ManagedTensorVersioned* tensor) {
  using Managed = dlpack::ManagedTensorVersioned;
  if (!tensor) throw ValueError("the DLPack tensor is null");
  const Owner owner{tensor, [](Managed* self) {
                      if (self->deleter) self->deleter(self);
                    }};
  return borrow(*tensor, owner);
}

dlpack::ManagedTensorVersioned* ArrayView::to_dlpack() const {
  auto* tensor = export_tensor<dlpack::ManagedTensorVersioned>(*this);
  tensor->version = dlpack::kVersion;
  tensor->flags = is_read_only() ? Versioned::kReadOnly : 0;
  if (!element().fills_whole_bytes()) tensor->flags |= Versioned::kIsPadded;
  return tensor;
}

dlpack::ManagedTensor* ArrayView::to_unversioned_dlpack() const {
  if (is_read_only()) throw ValueError("a read-only array needs a consumer of DLPack 1 or later");
  if (!element().fills_whole_bytes()) {
    throw ValueError("elements narrower than a byte need a consumer of DLPack 1.1 or later");
  }
  return export_tensor<dlpack::ManagedTensor>(*this);
}

ArrayView ArrayView::produced_on(CUstream_st* producer, StreamQuery query) const {
  ArrayViewState::Memory memory = state_of(*this).memory;
  memory.producer = {query ? nullptr : producer, query, ref().device_id};
  return make_array_view(std::move(memory), layout(), {element(), is_read_only()});
}

void ArrayView::take_over_from(CUstream_st* producer, const Stream& consumer) const {
  const int device = ref().device_id;
  const detail::StreamScope on{consumer, [device] { return device; }};
  if (producer) detail::Ordering{consumer, on}.add({producer, {}, device});
}

void ArrayView::hand_over_to(const Stream& consumer) const {
  const ArrayViewState::Memory& memory = state_of(*this).memory;
  const Stream placed = detail::stream_on(consumer, ref().device_id);
  if (memory.buffer) detail::hand_over(*memory.buffer, placed);
  if (!memory.producer) return;
  const detail::StreamScope on{placed};
  detail::Ordering{placed, on}.add(memory.producer);
}

void ArrayView::hand_over_to_host() const {
  if (const Buffer* buffer = ref().buffer) detail::wait_for_uses(*buffer);
}

std::uintptr_t ArrayView::address() const { return ref().address; }

const StridedLayout& ArrayView::layout() const { return state_of(*this).layout; }

dlpack::DataType ArrayView::element() const { return ref().element; }

dlpack::Device ArrayView::device() const { return state_of(*this).memory.device; }

bool ArrayView::is_read_only() const { return state_of(*this).is_read_only; }

ArrayView ArrayView::view(StridedLayout layout, dlpack::DataType element) const {
  return make_array_view(state_of(*this).memory, std::move(layout), {element, is_read_only()});
}

Buffer ArrayView::as_buffer() const {
  if (!ref().is_contiguous) throw ValueError("the array is not contiguous in C order");
  return detail::retain_array(ref());
}

const ArrayRef& ArrayView::ref() const { return state_of(*this).ref; }

}  // namespace cupola
