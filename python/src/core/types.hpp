#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/interpreter.hpp"

/// What Python's stable ABI does not show of types and tuples, or shows only slowly.
namespace cupola::python {

/// Classes of other libraries, which are known by name so that none has to be imported.
enum class Family : std::uint8_t {
  Torch,
  Cupy,
  Jax,
  NumpyArray,
  NumpyScalar,
  NumpyRecord,
  DriverHandle,
  DriverTensorMap,
  CtypesFunction,
};

/// What a type was like when it was first met.
struct TypeFacts {
  bool is(Family family) const { return (families >> static_cast<int>(family) & 1) != 0; }

  /// A bit for each family that it, or one of its bases, is in.
  std::uint16_t families = 0;
  bool has_dlpack = false;
  bool has_cuda_interface = false;
  /// What its `__dlpack_c_exchange_api__` holds, if anything.
  const void* exchange_api = nullptr;
};

TypeFacts facts_of(nb::handle object);
inline bool is_of(nb::handle object, Family family) { return facts_of(object).is(family); }

/// The name of its type, as in "Stream", and that with its module, as in "numpy.float32".
std::string type_name_of(nb::handle object);
std::string full_type_name_of(nb::handle object);

/// The items of a tuple, which must outlive this.
class TupleItems {
 public:
  explicit TupleItems(nb::handle tuple) : size_(Py_SIZE(tuple.ptr())) {
    if (size_ > few_.size()) many_.resize(size_);
    PyObject** items = many_.empty() ? few_.data() : many_.data();
    for (std::size_t i = 0; i < size_; ++i) items[i] = NB_TUPLE_GET_ITEM(tuple.ptr(), i);
  }

  operator std::span<PyObject* const>() const {
    return {many_.empty() ? few_.data() : many_.data(), size_};
  }

 private:
  std::size_t size_;
  std::array<PyObject*, 32> few_;
  std::vector<PyObject*> many_;
};

}  // namespace cupola::python
