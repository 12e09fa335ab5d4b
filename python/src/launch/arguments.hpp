#pragma once

#include <forward_list>
#include <vector>

#include <cupola/code/kernel.hpp>
#include <cupola/launch/argument.hpp>

#include "array/arrays.hpp"

namespace cupola::python {

/// Views of Python objects as kernel arguments. The objects must outlive it.
///
/// This only says what each object is. Whether it suits the kernel is the library's decision.
class PythonArguments {
 public:
  /// Errors name an object by its place among the arguments of `kernel`, or else by its name.
  /// `stream` is where the arguments are about to be used; null if they are kept for later.
  PythonArguments(std::string_view kernel, std::span<PyObject* const> objects,
                  const Stream* stream = nullptr, std::span<const std::string_view> names = {},
                  const FirstTensor* first = nullptr);
  PythonArguments(const PythonArguments&) = delete;

  /// From now on, numbers go as cuda.core passes them where a kernel's types are unknown.
  static void use_default_types() noexcept { has_default_types = true; }

  Arguments view() const noexcept { return {list_}; }
  bool has_arrays() const noexcept { return array_count_ > 0; }

 private:
  /// False if the object cannot be an argument at all.
  bool view_uncommon(PyObject* object, Argument& argument);
  bool view_through_buffer_protocol(PyObject* object, Argument& argument);
  bool view_tuple(PyObject* tuple, Argument& argument);
  bool view_by_dtype(PyObject* object, Argument& argument);
  const ArrayRef& view_borrowed_tensor(const ExchangeApi& api, PyObject* object);
  const ArrayRef& view_array(PyObject* object);
  ArrayRef& room_for_array();
  /// Fills in the stream that the array's library is working on, while the GIL is at hand.
  void ask_producer(ArrayRef& array);
  /// A reference that stays open if another thread closes the Python object during the launch.
  const Buffer& keep(const Buffer& buffer);

  static constexpr std::size_t kOnStack = 32;
  static inline bool has_default_types = false;  // Guarded by the GIL.

  Argument few_[kOnStack];
  std::vector<Argument> many_;
  std::span<Argument> list_;
  /// Copies of structs, which another thread could change once the GIL is released.
  std::vector<nb::bytes> structs_;
  std::forward_list<std::vector<Argument>> tuples_;

  /// Room for buffers, of which only those that are used are constructed.
  struct FewBuffers {
    FewBuffers() {}  // NOLINT(modernize-use-equals-default): the union would delete the default.
    ~FewBuffers() { std::destroy_n(items, count); }

    union {
      Buffer items[kOnStack];
    };
    std::size_t count = 0;
  } few_buffers_;
  std::forward_list<Buffer> more_buffers_;
  std::forward_list<KernelResource> resources_;

  ArrayRef few_arrays_[kOnStack];
  std::size_t array_count_ = 0;
  std::forward_list<ArrayRef> more_arrays_;
  std::vector<ArrayView> views_;

  const Stream* stream_;
  const FirstTensor* first_;
  std::optional<Consumer> consumer_;
  /// Arrays tend to be of one type.
  const PyTypeObject* last_type_ = nullptr;
  const ExchangeApi* last_api_ = nullptr;
  /// The last answer about a producer's current stream, which suits most of the next arrays too.
  StreamQuery asked_query_{};
  int asked_device_ = -1;
  CUstream_st* current_stream_ = nullptr;
};

inline TupleItems items_of(const nb::tuple& tuple) { return TupleItems{tuple}; }

}  // namespace cupola::python
