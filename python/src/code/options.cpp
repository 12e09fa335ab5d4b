#include "code/options.hpp"

#include "array/arrays.hpp"

namespace cupola::python {
namespace {

bool is_list(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

/// `("NAME", "VALUE")`. A list of two is two macros, and so is a tuple that has a definition.
bool is_macro_pair(nb::handle value) {
  const auto is_definition = [](nb::handle item) {
    if (!PyUnicode_Check(item.ptr())) return false;
    const std::string text = to_text(item, "a macro");
    const std::size_t equals =
        text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    return equals > 0 && equals != text.npos && text[equals] == '=' && text[equals + 1] != '=';
  };
  return PyTuple_Check(value.ptr()) && nb::len(value) == 2 && !is_list(value[0]) &&
         !is_list(value[1]) && to_text(value[0], "a macro").find('=') == std::string::npos &&
         !is_definition(value[1]);
}

/// A bool becomes 1 or 0, which suits both `#if` and C++. None defines the name alone.
std::string macro_definition(nb::handle name, nb::handle value) {
  if (value.is_none()) return to_text(name, "a macro's name");
  const bool is_text = PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr());
  const nb::object text = is_text                     ? nb::borrow(value)
                          : PyBool_Check(value.ptr()) ? nb::str{value.is(Py_True) ? "1" : "0"}
                                                      : nb::str{value};
  return to_text(name, "a macro's name") + '=' + to_text(text, "a macro's value");
}

}  // namespace

void read_option(nb::handle value, std::string_view name, bool& field) {
  if (!PyLong_Check(value.ptr())) refuse_type(name, "a bool", value);
  field = PyObject_IsTrue(value.ptr()) != 0;
}

void read_option(nb::handle value, std::string_view name, int& field) {
  // cuda.core prints such values into flags, so it takes digits and bools too.
  const bool is_let_through = stands_in_for_cuda_core &&
                              (PyBool_Check(value.ptr()) || (PyUnicode_Check(value.ptr()) &&
                                                             nb::bool_{value.attr("isdecimal")()}));
  if (!is_let_through && (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())))
    refuse_type(name, "an int", value);
  if (!nb::try_cast(nb::int_{value}, field))
    throw OverflowError(std::string{name} + " is too large");
}

void read_option(nb::handle value, std::string_view name, std::string& field) {
  if (stands_in_for_cuda_core && (value.is(Py_False) || (value.is(Py_True) && name == "time"))) {
    field = value.is(Py_True) ? "-" : "";
    return;
  }
  const bool is_path = !PyUnicode_Check(value.ptr()) && nb::hasattr(value, "__fspath__");
  field = to_text(is_path ? value.attr("__fspath__")() : nb::borrow(value), name);
}

void read_option(nb::handle value, std::string_view name, option::Numbers& field) {
  if (!is_list(value)) return read_option(value, name, field.emplace_back());
  for (const nb::handle item : value) read_option(item, name, field.emplace_back());
}

void read_option(nb::handle value, std::string_view name, option::Texts& field) {
  const bool is_macros = name == "define_macro";
  if (is_macros && is_macro_pair(value)) {
    field.push_back(macro_definition(value[0], value[1]));
  } else if (is_macros && nb::hasattr(value, "items")) {
    for (const nb::handle entry : value.attr("items")())
      field.push_back(macro_definition(entry[0], entry[1]));
  } else if (is_list(value)) {
    for (const nb::handle item : value) {
      if (is_list(item) && !(is_macros && PyTuple_Check(item.ptr()) && nb::len(item) == 2))
        refuse_type(name, "a list of strings", item);
      read_option(item, name, field);
    }
  } else {
    read_option(value, name, field.emplace_back());
  }
}

void read_option(nb::handle value, std::string_view name, option::Files& field) {
  if (!nb::hasattr(value, "items") && !is_list(value))
    refuse_type(name, "a dict of names and texts", value);
  for (const nb::handle entry : is_list(value) ? nb::borrow(value) : value.attr("items")()) {
    if (!is_list(entry) || nb::len(entry) != 2)
      refuse_type(name, "pairs of a name and a text", entry);
    const std::string key = to_text(entry[0], "a file's name");
    if (!field.emplace(key, to_text(entry[1], "a file's text")).second)
      throw ValueError(std::string{name} + " names '" + key + "' twice");
  }
}

void read_option(nb::handle value, std::string_view name, std::size_t& field) {
  field = to_size(value, std::string{name}.c_str());
}

void read_option(nb::handle value, std::string_view name, Location& field) {
  if (const Device* device = instance_of<Device>(value)) {
    field = *device;
  } else if (!nb::isinstance(value, package_attribute("cupola._memory", "Host"))) {
    refuse_type(name, "a Device or a Host", value);
  } else if (const nb::object node = value.attr("numa_id"); !node.is_none()) {
    int id = 0;
    read_option(node, "numa_id", id);
    field = Host{id};
  } else {
    field = nb::cast<bool>(value.attr("is_numa_current")) ? Host::numa_current() : Host{};
  }
}

void read_option(nb::handle value, std::string_view name, MemcpySrcAccessOrder& field) {
  field = MemcpySrcAccessOrder{read_choice(value, name, {"stream", "during_api_call", "any"})};
}

void read_option(nb::handle value, std::string_view name, MemcpyOverlapMode& field) {
  field = MemcpyOverlapMode{read_choice(value, name, {"default", "prefer_overlap_with_compute"})};
}

int read_choice(nb::handle value, std::string_view name, Choices choices) {
  std::string_view text;
  const bool is_text = nb::try_cast(value, text, false);
  const auto* found = std::ranges::find_if(choices, [&](const char* choice) {
    if (!choice) return value.is_none();
    return is_text ? text == choice : value.equal(nb::str{choice});
  });
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string known;
  for (const char* choice : choices)
    known += std::string{known.empty() ? "" : ", "} + (choice ? choice : "None");
  throw ValueError("Unsupported " + std::string{name} + ": " + nb::repr(value).c_str() +
                   ". Choose from " + known);
}

Device to_named_device(nb::handle device) {
  if (device.is_none()) refuse_type("a device", "a Device or its ordinal", device);
  return to_device(device);
}

nb::dict option_fields(nb::handle options, const char* class_name) {
  if (nb::isinstance<nb::dict>(options)) return nb::borrow<nb::dict>(options);
  // Not a static's initialiser: importing can release the GIL, and then deadlock on its guard.
  static nb::handle classes;
  if (!classes) classes = nb::module_::import_("cupola._options").release();
  if (!nb::isinstance(options, classes.attr(class_name))) {
    refuse_type("options", std::string{class_name} + " or a dict", options);
  }
  return nb::borrow<nb::dict>(options.attr("__dict__"));
}

nb::object to_dataclass(nb::handle options, const char* module, const char* class_name) {
  if (type_name_of(options) == class_name) return nb::borrow(options);
  const nb::object type = package_attribute(module, class_name);
  if (options.is_none()) return type();
  if (nb::isinstance(options, type)) return nb::borrow(options);
  if (!nb::isinstance<nb::dict>(options))
    refuse_type("options", std::string{class_name} + " or a dict", options);
  return type(**options);
}

StreamOptions read_stream_options(nb::handle options) {
  return read_options<StreamOptions>(options, "StreamOptions", [](auto& into, auto field) {
    field("nonblocking", into.nonblocking);
    field("priority", into.priority);
  });
}

EventOptions read_event_options(nb::handle options) {
  return read_options<EventOptions>(options, "EventOptions", [](auto& into, auto field) {
    field("timing_enabled", into.timing_enabled);
    field("blocking_sync", into.blocking_sync);
    field("ipc_enabled", into.ipc_enabled);
  });
}

CopyOptions read_copy_options(nb::handle options) {
  return read_options<CopyOptions>(options, "CopyOptions", [](auto& into, auto field) {
    field("src_access_order", into.src_access_order);
    field("src_location_hint", into.src_location_hint);
    field("dst_location_hint", into.dst_location_hint);
    field("overlap_mode", into.overlap_mode);
  });
}

}  // namespace cupola::python
