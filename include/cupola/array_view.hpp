#pragma once

#include <optional>

#include <cupola/array/strided_layout.hpp>
#include <cupola/launch/argument.hpp>

namespace cupola {

namespace detail {
struct ArrayViewState;
}

/// What an `ArrayView` is told of its memory, beside the layout.
struct ArrayViewOptions {
  dlpack::DataType element = dlpack::kUntyped;
  bool is_read_only = false;
};

struct ArrayCopyOptions {
  /// For device memory that the copy needs on the way; by default, the device's.
  std::shared_ptr<MemoryResource> scratch{};
  /// Whether to wait for the copy. By default, it waits if either side is host memory. Pageable
  /// memory is always done with on return.
  std::optional<bool> blocking{};
};

/// An array of any shape and strides, in anyone's memory, which it keeps alive. It can be a kernel
/// argument: for a pointer if it is contiguous, and otherwise for an `mdspan`.
class ArrayView : public Handle<detail::ArrayViewState> {
 public:
  /// Throws unless the layout lies within the buffer.
  ArrayView(const Buffer& buffer, StridedLayout layout, ArrayViewOptions options = {});
  /// The buffer's bytes, as int8.
  explicit ArrayView(const Buffer& buffer);
  template <class T>
  explicit ArrayView(const Array<T>& array)
      : ArrayView(array.buffer(), {{static_cast<std::int64_t>(array.size())}, sizeof(T)},
                  {.element = dlpack::to_data_type(dtype_of<T>())}) {}

  /// New device memory, not initialised. Its uses on other streams are ordered against `stream`.
  static ArrayView allocate(StridedLayout layout, dlpack::DataType element, const Stream& stream);

  /// Wraps memory that someone else frees. With no `device`, the driver is asked where it is.
  static ArrayView borrow(std::uintptr_t address, StridedLayout layout,
                          ArrayViewOptions options = {}, Owner owner = {},
                          std::optional<dlpack::Device> device = {});
  /// These two refuse packed elements that are narrower than a byte, and an export that is a copy.
  static ArrayView borrow(const dlpack::Tensor& tensor, Owner owner = {},
                          bool is_read_only = false);
  static ArrayView borrow(const dlpack::ManagedTensorVersioned& tensor, Owner owner = {});

  /// Takes the tensor over, and calls its deleter in the end, also if this throws.
  static ArrayView from_dlpack(dlpack::ManagedTensorVersioned* tensor);
  /// The same memory, kept alive until the caller calls the deleter.
  dlpack::ManagedTensorVersioned* to_dlpack() const;
  /// For consumers older than DLPack 1, who cannot be told that it is read-only.
  dlpack::ManagedTensor* to_unversioned_dlpack() const;

  /// The same view, whose launches and copies are ordered both ways against another library's
  /// stream: the one that `query` names at the time, or else `producer`, which must stay alive.
  ArrayView produced_on(CUstream_st* producer, StreamQuery query = {}) const;
  /// Orders `consumer` after another library's stream, once.
  void take_over_from(CUstream_st* producer, const Stream& consumer) const;
  /// Orders `consumer` after the work queued on the array. A buffer is then freed only after the
  /// consumer's own work. In all three, a default stream is that of the array's device.
  void hand_over_to(const Stream& consumer) const;
  /// Waits for the work queued on memory of a pinned pool.
  void hand_over_to_host() const;

  /// Of the element whose indices are all 0.
  std::uintptr_t address() const;
  const StridedLayout& layout() const;
  dlpack::DataType element() const;
  dlpack::Device device() const;
  bool is_read_only() const;

  /// Another layout of the same memory, such as one made from `layout()`.
  ArrayView view(StridedLayout layout, dlpack::DataType element) const;

  /// Copies from an array of the same element type, whose shape broadcasts to this one's. The two
  /// may have any strides, lie on the host or the device, and overlap.
  void copy_from(const ArrayView& source, const Stream& stream,
                 const ArrayCopyOptions& options = {}) const;

  /// Its bytes, which keep it alive. Throws unless it is contiguous in C order.
  Buffer as_buffer() const;

  const ArrayRef& ref() const;
  operator Argument() const { return ref(); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
