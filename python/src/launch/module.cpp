#include <nanobind/stl/filesystem.h>
#include <cupola/launch/module.hpp>

#include "code/caches.hpp"
#include "code/options.hpp"
#include "launch/arguments.hpp"
#include "launch/module.hpp"

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(CountsLike, "int | collections.abc.Sequence[int]");
CUPOLA_LOOSE_TYPE(ModuleSource, "str | bytes | cupola._core.ObjectCode");

struct Counts {
  /// From an int or a sequence of them, none negative.
  Counts(nb::handle value, const char* name) {
    const bool is_sequence = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
    const nb::object items = is_sequence ? nb::tuple{value} : nb::object{};
    rank = is_sequence ? NB_TUPLE_GET_SIZE(items.ptr()) : 1;
    if (rank < 1 || rank > 3) throw ValueError(std::string{name} + " must have 1 to 3 dimensions");
    for (std::size_t i = 0; i < rank; ++i) {
      sizes[i] = to_size(is_sequence ? NB_TUPLE_GET_ITEM(items.ptr(), i) : value, name);
    }
  }

  Dim3 to_dims() const {
    if ((sizes[0] | sizes[1] | sizes[2]) > UINT32_MAX)
      throw OverflowError("a launch cannot be so large");
    return Dim3(sizes[0], sizes[1], sizes[2]);
  }

  std::size_t rank;
  std::size_t sizes[3] = {1, 1, 1};
};

Dim3 to_dims(PyObject* value, const char* name) {
  int overflow = 0;
  const long count = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
  return count >= 0 && count <= UINT32_MAX ? Dim3(count) : Counts{value, name}.to_dims();
}

/// Numba writes the default stream as 0.
std::optional<Stream> to_optional_stream(nb::handle stream) {
  if (stream.is_none() || (PyLong_CheckExact(stream.ptr()) && !nb::bool_{stream}))
    return std::nullopt;
  return static_cast<const Stream&>(StreamArgument{stream});
}

std::uint32_t to_shared_bytes(nb::handle bytes) {
  return Counts{bytes, "shared_bytes"}.to_dims().x;
}

BoundFunction bind_any_shape(const Function& self, nb::handle index) {
  const nb::tuple tuple =
      PyTuple_Check(index.ptr()) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  const TupleItems all{tuple};
  const std::span<PyObject* const> items = all;
  const auto item = [&](std::size_t i) { return i < items.size() ? items[i] : Py_None; };
  if (items.size() <= 2 && is_exactly<LaunchConfig>(item(0))) {
    return {self, *nb::inst_ptr<LaunchConfig>(item(0)), to_optional_stream(item(1))};
  }
  if (items.size() < 2 || items.size() > 4) {
    throw TypeError(self.name() +
                    " takes [grid, block, stream, shared_bytes] or [LaunchConfig, stream]; "
                    "the stream and shared_bytes may be left out");
  }
  return {self,
          {.grid = to_dims(items[0], "grid"),
           .block = to_dims(items[1], "block"),
           .shmem_size = items.size() > 3 ? to_shared_bytes(items[3]) : 0},
          to_optional_stream(item(2))};
}

BoundFunction bind_cover(const FunctionObject& self, const CountsLike& count,
                         const std::optional<CountsLike>& block,
                         const std::optional<StreamLike>& stream, std::uint32_t shared_bytes) {
  const Counts items{count, "count"};
  LaunchConfig config =
      cover({items.sizes, items.rank},
            block ? std::optional{Counts{*block, "block"}.to_dims()} : std::nullopt);
  config.shmem_size = shared_bytes;
  return {self, config, stream ? to_optional_stream(*stream) : std::nullopt};
}

[[gnu::hot]] nb::object bind_shape(nb::handle object, nb::handle index) {
  auto& self = nb::cast<FunctionObject&>(object);
  if (!PyTuple_CheckExact(index.ptr()) || NB_TUPLE_GET_SIZE(index.ptr()) != 2 ||
      is_exactly<LaunchConfig>(NB_TUPLE_GET_ITEM(index.ptr(), 0)))
    return nb::cast(bind_any_shape(self, index));
  const Dim3 grid = to_dims(NB_TUPLE_GET_ITEM(index.ptr(), 0), "grid");
  const Dim3 block = to_dims(NB_TUPLE_GET_ITEM(index.ptr(), 1), "block");
  const auto* last = self.last_bound ? nb::inst_ptr<BoundFunction>(self.last_bound) : nullptr;
  if (!last || last->config.grid != grid || last->config.block != block)
    self.last_bound = nb::cast(BoundFunction{self, {.grid = grid, .block = block}});
  return self.last_bound;
}

[[gnu::hot]] nb::object call(nb::handle object, nb::handle given, nb::handle keywords) {
  const auto& self = nb::cast<const BoundFunction&>(object);
  if (keywords && PyDict_Size(keywords.ptr()) > 0)
    throw TypeError(self.function.name() + " takes its arguments by position");
  const TupleItems objects{given};
  FirstTensor first;
  const Stream stream = self.stream                   ? *self.stream
                        : DefaultStreamScope::current ? *DefaultStreamScope::current
                                                      : stream_of_arrays(objects, first);
  const PythonArguments arguments{self.function.name(), objects, &stream, {}, &first};
  without_gil([&] { launch(stream, self.config, self.function, arguments.view()); });
  return nb::none();
}

FunctionObject function_named(const Module& self, const std::string& name, bool is_attribute) {
  if (without_gil(
          [&] { return !(is_attribute && name.starts_with("__")) && self.may_have(name); })) {
    return {without_gil([&] { return self[name]; })};
  }
  std::string message = "the module has no kernel named '" + name + "'";
  const char* separator = ". Apart from templates, it has: ";
  for (const Signature& signature : without_gil([&] { return self.code(); }).signatures()) {
    message += std::exchange(separator, ", ") + signature.name();
  }
  throw is_attribute ? nb::attribute_error(message.c_str()) : nb::key_error(message.c_str());
}

[[gnu::hot]] nb::object get_attribute(nb::handle self, nb::handle name) {
  if (PyObject* found = PyObject_GenericGetAttr(self.ptr(), name.ptr())) return nb::steal(found);
  if (!PyErr_ExceptionMatches(PyExc_AttributeError)) nb::raise_python_error();
  PyErr_Clear();
  nb::object function =
      nb::cast(function_named(nb::cast<Module>(self), nb::cast<std::string>(name), true));
  nb::setattr(self, name, function);  // The next look-up finds it at once.
  return function;
}

/// `ops.scale[grid, block](...)` takes three of these. As methods, they would add a tenth to it.
template <auto kBody, class... Objects>
[[gnu::hot]] PyObject* slot(Objects... objects) {
  const BindingsLock lock;
  try {
    return kBody(objects...).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

const PyType_Slot kModuleSlots[] = {
    {Py_tp_getattro, reinterpret_cast<void*>(slot<get_attribute, PyObject*, PyObject*>)}, {}};
const PyType_Slot kFunctionSlots[] = {
    {Py_mp_subscript, reinterpret_cast<void*>(slot<bind_shape, PyObject*, PyObject*>)}, {}};
const PyType_Slot kBoundSlots[] = {
    {Py_tp_call, reinterpret_cast<void*>(slot<call, PyObject*, PyObject*, PyObject*>)}, {}};

void bind_functions(nb::module_& module) {
  nb::class_<BoundFunction> bound(
      module, "BoundFunction", nb::pooled(), nb::type_slots(kBoundSlots),
      "A Function with the shape of its launch. Call it with the kernel's arguments.");
  refuse_construction(bound, "Index a Function, as in ops.scale[grid, block].");
  bound.def_prop_ro(
      "config", [](const BoundFunction& self) { return self.config; }, "The shape of the launch.");

  nb::class_<FunctionObject> function(
      module, "Function", nb::is_weak_referenceable(), nb::type_slots(kFunctionSlots),
      "A module's kernel, overloads or template of one name.\n\n"
      "Index it with [grid, block, stream, shared_bytes] or [LaunchConfig, stream], and call "
      "that.\n"
      "The default stream is the current one of the arrays' library, or else the device's.");
  refuse_construction(function, "Take it from a Module, as in ops.scale.");
  function
      .def("cover", bind_cover, "count"_a, nb::kw_only(), "block"_a = nb::none(),
           "stream"_a = nb::none(), "shared_bytes"_a = 0,
           "A launch with a thread for each item. `count` is a number, or a tuple (x, y, z).")
      .def(
          "get_kernel",
          [](const FunctionObject& self, const nb::args& objects) {
            const PythonArguments arguments{self.name(), items_of(objects)};
            return without_gil([&] { return Kernel{self.kernel_for(arguments.view())}; });
          },
          "The Kernel that a call with these arguments runs on the current device.")
      .def(
          "__call__",
          [](const FunctionObject& self, const nb::args&) {
            throw TypeError(
                self.name() +
                " needs the shape of its launch first: [grid, block](...) or .cover(count)(...)");
          },
          "Refused: a launch needs its shape.")
      .def_prop_ro("name", &Function::name, "The kernel's name, as it was asked for.")
      .def("__repr__", [](const FunctionObject& self) { return "<Function " + self.name() + ">"; });
}

}  // namespace

void refuse_as_kernel(nb::handle given) {
  const auto* function = instance_of<FunctionObject>(given);
  if (!function) refuse_type("kernel", "a Kernel", given);
  throw TypeError("kernel must be a Kernel, not the Function " + function->name() +
                  ": pass its get_kernel(*arguments), or call it as [config, stream](*arguments)");
}

ModuleOptions read_module_options(nb::handle options, nb::handle instantiate, nb::handle cache) {
  ModuleOptions result{.compile = read_program_options(options), .cache = nullptr};
  if (result.compile.name == "default_program") result.compile.name.clear();
  read_option(instantiate, "instantiate", result.instantiate);
  if (cache.is(Py_True)) {
    result.cache = default_cache();
  } else if (const auto native = cache.is(Py_False) ? nullptr : to_cache(cache)) {
    const auto both =
        std::make_shared<std::pair<Owner, std::shared_ptr<ProgramCache>>>(hold(cache), native);
    result.cache = {both, native.get()};
  }
  return result;
}

void bind_module(nb::module_& module) {
  bind_functions(module);
  nb::class_<Module>(
      module, "Module", nb::is_weak_referenceable(), nb::dynamic_attr(),
      nb::type_slots(kModuleSlots),
      "Kernels that can be called by name, as in ops.scale[grid, block](x, 2.0, n).\n\n"
      "Templates are compiled when they are first called, for the types of the arguments.")
      .def(
          "__init__",
          [](Module* self, const ModuleSource& source, const ProgramOptionsLike& options,
             const Names& instantiate, const AnyObject& cache) {
            if (const auto code = copy_of<ObjectCode>(source))
              return static_cast<void>(new (self) Module{*code});
            std::string text = to_text(source, "source");
            if (text.ends_with(".cu") && text.find_first_of("\n;{") == text.npos) {
              throw ValueError("'" + text + "' is a path, not source: use cupola.load");
            }
            ModuleOptions chosen = read_module_options(options, instantiate, cache);
            new (self)
                Module{without_gil([&] { return Module{std::move(text), std::move(chosen)}; })};
          },
          "source"_a, "options"_a = nb::none(), nb::kw_only(), "instantiate"_a = nb::tuple{},
          "cache"_a = true,
          "From CUDA C++ text or an ObjectCode. The other arguments are those of load().")
      .def(
          "__getitem__",
          [](const Module& self, const std::string& name) {
            return function_named(self, name, false);
          },
          "name"_a,
          "The Function of any name, even with a namespace or template arguments, as in 'gemm<128, "
          "64>'.")
      .def("__contains__", &Module::may_have, "name"_a, kWithoutGil,
           "False if no kernel can have this name.")
      .def(
          "get_kernel",
          [](const Module& self, const std::string& name, const DeviceLike& device) {
            const Device on = to_device(device);
            return without_gil([&] { return self.kernel(name, on); });
          },
          "name"_a, "device"_a = nb::none(), "The Kernel of this full name, as in 'scale<float>'.")
      .def(
          "get_global",
          [](const Module& self, const std::string& name, const DeviceLike& device) {
            const Device on = to_device(device);
            return without_gil([&] { return self.global(name, on); });
          },
          "name"_a, "device"_a = nb::none(), "A Buffer over a __device__ or __constant__ variable.")
      .def(
          "get_code", [](const Module& self) { return self.code(); }, kWithoutGil,
          "The ObjectCode of its plain kernels, with their signatures and the compiler's log.");

  module.def(
      "load",
      [](const std::filesystem::path& path, const ProgramOptionsLike& options,
         const Names& instantiate, const AnyObject& cache) {
        ModuleOptions chosen = read_module_options(options, instantiate, cache);
        return without_gil([&] { return Module::from_file(path, std::move(chosen)); });
      },
      "path"_a, "options"_a = nb::none(), nb::kw_only(), "instantiate"_a = nb::tuple{},
      "cache"_a = true,
      "A Module of a file of CUDA C++, PTX or compiled code. nvcc takes over where NVRTC "
      "cannot.\n\n"
      "`instantiate` names templates to compile at once, so that they share the file's variables.\n"
      "`cache` is True for the user's disk cache, False for none, or a ProgramCacheResource.");
}

}  // namespace cupola::python
