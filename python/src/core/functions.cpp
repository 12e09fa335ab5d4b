#include "core/functions.hpp"

#include <algorithm>
#include <utility>

#include "core/binding.hpp"

namespace cupola::python {
namespace {

PyObject* get_signature(PyObject* function, void*) {
  try {
    return package_attribute("cupola._signatures", "signature_of")(nb::handle{function})
        .release()
        .ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

struct Unconstructed {};

PyGetSetDef signature_definition{"__signature__", get_signature};

#ifdef NB_FREE_THREADED
/// nanobind has a few dispatchers, which all functions share. Each gets a twin that locks.
std::array<vectorcallfunc, 16> dispatchers{};

template <std::size_t kIndex>
PyObject* dispatch_locked(PyObject* function, PyObject* const* arguments, std::size_t count,
                          PyObject* keywords) {
  const BindingsLock lock;
  return dispatchers[kIndex](function, arguments, count, keywords);
}

constexpr auto kLockedDispatchers = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<vectorcallfunc, sizeof...(kIndex)>{dispatch_locked<kIndex>...};
}(std::make_index_sequence<dispatchers.size()>{});

void lock_function(PyObject* function) {
  auto& slot = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function) +
                                                  Py_TYPE(function)->tp_vectorcall_offset);
  if (std::ranges::count(kLockedDispatchers, slot) > 0) return;
  const auto place =
      std::ranges::find_if(dispatchers, [&](vectorcallfunc each) { return !each || each == slot; });
  const vectorcallfunc twin = kLockedDispatchers.at(place - dispatchers.begin());
  if (!*place) *place = slot;
  slot = twin;
}
#endif

}  // namespace

void add_signatures(nb::module_& module) {
  const nb::object method = module.attr("Device").attr("sync");
  const nb::object bound = method.attr("__get__")(module);
  const nb::object function = module.attr("collect");
  // `inspect` and `help` take an object for a function only if it has `__get__`. This never binds.
  nb::type_dict(function.type())["__get__"] = nb::cpp_function(
      [](nb::handle self, const nb::args&) { return nb::borrow(self); }, nb::is_method());
  // The three types belong to this module alone, through NB_DOMAIN.
  for (const nb::object& example : {function, method, bound}) {
    PyTypeObject* type = Py_TYPE(example.ptr());
    nb::type_dict(example.type())[signature_definition.name] =
        nb::steal(PyDescr_NewGetSet(type, &signature_definition));
    PyType_Modified(type);
  }
}

void add_missing_constructors(nb::module_& module) {
  for (const nb::handle type : nb::list{module.attr("__dict__").attr("values")()}) {
    if (!PyType_Check(type.ptr()) || !nb::type_check(type)) continue;
    if (nb::hasattr(type.attr("__init__"), "__nb_signature__")) continue;
    auto unmade = nb::borrow<nb::class_<Unconstructed>>(type);
    refuse_construction(unmade, "Other calls return them.");
  }
}

void lock_functions([[maybe_unused]] nb::handle scope) {
#ifdef NB_FREE_THREADED
  for (const nb::handle member : nb::list{scope.attr("__dict__").attr("values")()}) {
    const bool is_type = PyType_Check(member.ptr());
    if (is_type && nb::type_check(member)) lock_functions(member);
    if (is_type) continue;
    std::vector<nb::object> candidates{nb::borrow(member)};
    if (PyObject_TypeCheck(member.ptr(), &PyProperty_Type))
      candidates = {member.attr("fget"), member.attr("fset")};
    if (PyObject_TypeCheck(member.ptr(), &PyStaticMethod_Type) ||
        PyObject_TypeCheck(member.ptr(), &PyClassMethod_Type))
      candidates = {member.attr("__func__")};
    for (const nb::object& each : candidates) {
      const std::string kind = full_type_name_of(each);
      if (kind == "nanobind.nb_func" || kind == "nanobind.nb_method") lock_function(each.ptr());
    }
  }
#endif
}

}  // namespace cupola::python
