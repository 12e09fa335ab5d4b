#include "code/options.hpp"

namespace cupola::python {
namespace {

bool is_list(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

/// `("NAME", "VALUE")`, which only a tuple can be: a list of two is two macros.
bool is_macro_pair(nb::handle value) {
  return PyTuple_Check(value.ptr()) && nb::len(value) == 2 && !is_list(value[0]) &&
         !is_list(value[1]);
}

}  // namespace

void read_option(nb::handle value, std::string_view name, bool& field) {
  if (!PyLong_Check(value.ptr())) refuse_type(name, "a bool", value);
  field = PyObject_IsTrue(value.ptr()) != 0;
}

void read_option(nb::handle value, std::string_view name, int& field) {
  if (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())) refuse_type(name, "an int", value);
  if (!nb::try_cast(nb::int_{value}, field))
    throw OverflowError(std::string{name} + " is too large");
}

void read_option(nb::handle value, std::string_view name, std::string& field) {
  const bool is_path = !PyUnicode_Check(value.ptr()) && nb::hasattr(value, "__fspath__");
  field = to_text(is_path ? value.attr("__fspath__")() : nb::borrow(value), name);
}

void read_option(nb::handle value, std::string_view name, option::Numbers& field) {
  if (!is_list(value)) return read_option(value, name, field.emplace_back());
  for (const nb::handle item : value) read_option(item, name, field.emplace_back());
}

void read_option(nb::handle value, std::string_view name, option::Texts& field) {
  if (name == "define_macro" && is_macro_pair(value)) {
    field.push_back(to_text(value[0], name) + '=' + to_text(nb::str{value[1]}, name));
  } else if (is_list(value)) {
    for (const nb::handle item : value) {
      if (is_list(item) && !is_macro_pair(item)) refuse_type(name, "a list of strings", item);
      read_option(item, name, field);
    }
  } else {
    read_option(value, name, field.emplace_back());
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
  std::string known;
  int index = 0;
  for (const char* choice : choices) {
    if (choice ? value.equal(nb::str{choice}) : value.is_none()) return index;
    known += std::string{index++ > 0 ? ", " : ""} + (choice ? choice : "None");
  }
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
