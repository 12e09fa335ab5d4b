#include "core/types.hpp"

#include <string_view>

namespace cupola::python {
namespace {

constexpr std::pair<std::string_view, Family> kFamilyPrefixes[] = {
    {"torch._C.", Family::Torch},
    {"cupy.", Family::Cupy},
    {"jax", Family::Jax},
    {"numpy.ndarray", Family::NumpyArray},
    {"numpy.generic", Family::NumpyScalar},
    {"numpy.void", Family::NumpyRecord},
    {"cuda.bindings.", Family::DriverHandle},
    {"cuda.bindings.driver.CUtensorMap_st", Family::DriverTensorMap},
    {"_ctypes.CFuncPtr", Family::CtypesFunction},
};

std::string name_of_type(nb::handle type) { return nb::str{type.attr("__name__")}.c_str(); }

std::string full_name_of_type(nb::handle type) {
  const std::string module = nb::str{nb::getattr(type, "__module__", nb::str{"builtins"})}.c_str();
  return module == "builtins" ? name_of_type(type) : module + '.' + name_of_type(type);
}

struct KnownType {
  /// References, which keep the type's address from being reused and its table from being freed.
  nb::handle type;
  nb::handle capsule;
  TypeFacts facts;
};

[[gnu::noinline]] TypeFacts learn_type(nb::handle type, KnownType& slot) {
  TypeFacts facts{
      .has_dlpack = nb::type_lookup(type, "__dlpack__").is_valid(),
      .has_cuda_interface = nb::type_lookup(type, "__cuda_array_interface__").is_valid()};
  for (const nb::handle base : nb::tuple{type.attr("__mro__")}) {
    const std::string name = full_name_of_type(base);
    for (const auto& [prefix, family] : kFamilyPrefixes) {
      if (name.starts_with(prefix)) facts.families |= 1 << static_cast<int>(family);
    }
  }
  nb::object capsule = nb::type_lookup(type, "__dlpack_c_exchange_api__");
  if (capsule && PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    facts.exchange_api = PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api");

  const KnownType old = std::exchange(slot, {type.inc_ref(), capsule.release(), facts});
  old.type.dec_ref();
  old.capsule.dec_ref();
  return facts;
}

}  // namespace

[[gnu::hot]] TypeFacts facts_of(nb::handle object) {
  // Guarded by the GIL. Each place has room for two, so that two types in one call cannot keep
  // pushing each other out.
  static std::array<std::array<KnownType, 2>, 251> known{};
  const nb::handle type = object.type();
  auto& [first, second] = known[reinterpret_cast<std::uintptr_t>(type.ptr()) % known.size()];
  if (first.type.is(type)) return first.facts;
  if (second.type.is(type)) return second.facts;
  std::swap(first, second);
  return learn_type(type, first);
}

std::string type_name_of(nb::handle object) { return name_of_type(object.type()); }

std::string full_type_name_of(nb::handle object) { return full_name_of_type(object.type()); }

}  // namespace cupola::python
