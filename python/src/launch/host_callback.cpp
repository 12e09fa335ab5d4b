#include "launch/host_callback.hpp"

#include <atomic>
#include <cupola/graph/builder.hpp>

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

struct PythonCallback {
  void operator()() const {
    if (const WithGil gil; gil) call_reporting_errors(held_object(function));
  }

  Owner function;
};

/// A graph's callable, which the collector must be able to see through any of the objects that
/// share the graph. It lies in a list with `kParts` references, of which each object reports its
/// part.
class SharedFunction {
 public:
  /// Divisible by most small numbers. Parts that do not add up only keep a cycle alive.
  static constexpr std::size_t kParts = 5040;
  static inline std::atomic<std::size_t> alive = 0;

  explicit SharedFunction(nb::handle function) : function_(function) {
    nb::list list;
    list.append(function);
    for (std::size_t i = 0; i < kParts; ++i) list_ = list.inc_ref();
    ++alive;
  }
  SharedFunction(const SharedFunction&) = delete;
  ~SharedFunction() {
    if (const WithGil gil; gil) {
      --alive;
      run_python([&] {
        for (std::size_t i = 0; i < kParts; ++i) list_.dec_ref();
      });
    }
  }

  nb::handle function() const { return function_; }
  nb::handle list() const { return list_; }

 private:
  nb::handle function_;
  nb::handle list_;
};

struct NodeCallback {
  void operator()() const {
    if (const WithGil gil; gil) call_reporting_errors(shared->function());
  }

  std::unique_ptr<SharedFunction> shared;
};

HostCopyOperand to_copy_operand(nb::handle object, const char* name, bool is_written) {
  if (const Buffer* buffer = instance_of<Buffer>(object)) return *buffer;
  if (PyLong_Check(object.ptr()) && !PyBool_Check(object.ptr())) return to_size(object, name);
  // A NumPy scalar or a c_void_p would export its own storage, not the memory that it names.
  if (!PyObject_CheckBuffer(object.ptr()) ||
      nb::cast<bool>(package_attribute("cupola._host_functions", "is_boxed_number")(object))) {
    refuse_type(name, "an int address (use int(addr)), a Buffer or a contiguous buffer", object);
  }
  require_plain_values(object, name);
  return std::span<const std::byte>{BytesView{object, is_written}.bytes()};
}

}  // namespace

HostCallback to_host_callback(nb::handle function, nb::handle user_data) {
  if (!is_of(function, Family::CtypesFunction)) {
    if (!PyCallable_Check(function.ptr())) {
      refuse_type("fn", "a callable or a ctypes function pointer", function);
    }
    if (!user_data.is_none()) {
      throw ValueError("user_data is only supported with ctypes function pointers");
    }
    return PythonCallback{hold(function)};
  }

  const auto pointer = to_handle<void (*)(void*)>(
      package_attribute("cupola._host_functions", "address_of_host_function")(function));
  if (user_data.is_none()) return HostFunction{pointer, nullptr, hold(function)};
  if (PyLong_Check(user_data.ptr())) {
    return HostFunction{pointer, reinterpret_cast<void*>(to_size(user_data, "user_data")),
                        hold(function)};
  }
  if (!PyObject_CheckBuffer(user_data.ptr())) {
    refuse_type("user_data", "None, an int address or bytes-like", user_data);
  }
  return HostFunction{pointer, BytesView{user_data}.bytes(), hold(function)};
}

HostCallback to_node_callback(nb::handle function, nb::handle user_data) {
  HostCallback callback = to_host_callback(function, user_data);
  if (!callback.target<PythonCallback>()) return callback;
  return NodeCallback{std::make_unique<SharedFunction>(function)};
}

nb::object python_callable_of(const HostCallback& callback) {
  const auto* own = callback.target<NodeCallback>();
  return own ? nb::borrow(own->shared->function()) : nb::none();
}

bool has_node_callbacks() { return SharedFunction::alive > 0; }

int report_to_collector(const HostCallback& callback, std::size_t sharers, visitproc visit,
                        void* arg) {
  const auto* own = callback.target<NodeCallback>();
  for (std::size_t i = 0; own && i < SharedFunction::kParts / sharers; ++i) {
    Py_VISIT(own->shared->list().ptr());
  }
  return 0;
}

void bind_host_launch(nb::module_& module) {
  module.def(
      "host_launch",
      [](const StreamLike& stream, const AnyObject& function, const AnyObject& user_data) {
        if (is_exactly<GraphBuilder>(stream)) {
          stream.attr("callback")(function, "user_data"_a = user_data);
          return;
        }
        const StreamArgument on{stream};
        HostCallback callback = to_host_callback(function, user_data);
        without_gil([&] { host_launch(on, std::move(callback)); });
      },
      "stream"_a.none(), "fn"_a.none(), nb::kw_only(), "user_data"_a = nb::none(),
      "Run `fn` once on the host, after the stream's earlier work and before its later work.\n\n"
      "It is a callable, or a ctypes pointer to void(void*) that is given `user_data`: an address, "
      "or a copy of some bytes. It must not call CUDA. What it raises goes to sys.unraisablehook.");

  module.def(
      "pack_host_copy_args",
      [](const AnyObject& dst, const AnyObject& src, const AddressLike& nbytes) {
        const HostCopyOperand to = to_copy_operand(dst, "dst", true);
        const HostCopyOperand from = to_copy_operand(src, "src", false);
        const HostCopyArgs record = pack_host_copy_args(to, from, to_size(nbytes, "nbytes"));
        return nb::bytes{&record, sizeof record};
      },
      "dst"_a.none(), "src"_a.none(), "nbytes"_a,
      "The user_data with which HOST_COPY_FN copies `nbytes`. It keeps neither side alive.");
  module.attr("host_copy_address") = reinterpret_cast<std::uintptr_t>(&host_copy);
}

}  // namespace cupola::python
