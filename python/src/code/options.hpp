#pragma once

#include <initializer_list>

#include <cupola/code/program.hpp>
#include <cupola/memory/copy.hpp>

#include "core/binding.hpp"

/// Options arrive as one of the package's dataclasses, as a dict of its fields, or as None.
namespace cupola::python {

void read_option(nb::handle value, std::string_view name, bool& field);
void read_option(nb::handle value, std::string_view name, int& field);
void read_option(nb::handle value, std::string_view name, std::size_t& field);
void read_option(nb::handle value, std::string_view name, std::string& field);
void read_option(nb::handle value, std::string_view name, Location& field);
void read_option(nb::handle value, std::string_view name, MemcpySrcAccessOrder& field);
void read_option(nb::handle value, std::string_view name, MemcpyOverlapMode& field);
void read_option(nb::handle value, std::string_view name, option::Numbers& field);
void read_option(nb::handle value, std::string_view name, option::Texts& field);
void read_option(nb::handle value, std::string_view name, option::Files& field);

template <class T>
void read_option(nb::handle value, std::string_view name, std::optional<T>& field) {
  if constexpr (std::is_same_v<T, Stream>) {
    field = static_cast<const Stream&>(StreamArgument{value});
  } else {
    read_option(value, name, field.emplace());
  }
}

/// The values of a string enum, in the order of its C++ twin's. Null stands for None.
using Choices = std::initializer_list<const char*>;
/// Returns the index of `value` among them.
int read_choice(nb::handle value, std::string_view name, Choices choices);

/// Like `to_device`, but None is refused.
Device to_named_device(nb::handle device);

/// The fields of `options`, which must be a dict or an instance of `class_name`.
nb::dict option_fields(nb::handle options, const char* class_name);

/// An instance of that dataclass, from one, from a dict of its fields, or from None.
nb::object to_dataclass(nb::handle options, const char* module, const char* class_name);

/// `list_fields(options, field)` must call `field(name, member)` for each member.
template <class Options, class ListFields>
Options read_options(nb::handle given, const char* class_name, ListFields list_fields) {
  Options options;
  if (given.is_none()) return options;
  for (const auto& entry : option_fields(given, class_name)) {
    if (entry.second.is_none()) continue;
    const auto key = nb::cast<std::string_view>(entry.first);
    bool is_known = false;
    list_fields(options, [&](std::string_view name, auto& member) {
      if (name != key) return;
      read_option(entry.second, name, member);
      is_known = true;
    });
    if (!is_known) throw TypeError(std::string{class_name} + " has no field " + std::string{key});
  }
  return options;
}

CUPOLA_LOOSE_TYPE(Names, "collections.abc.Iterable[str | bytes]");
CUPOLA_LOOSE_TYPE(ProgramOptionsLike, "cupola._options.ProgramOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(StreamOptionsLike, "cupola._options.StreamOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(EventOptionsLike, "cupola._options.EventOptions | dict[str, typing.Any]");
CUPOLA_LOOSE_TYPE(CopyOptionsLike, "cupola._options.CopyOptions | dict[str, typing.Any]");

/// Of a Python `Program`.
std::pair<Program, ProgramOptions> program_with_options(nb::handle program);
ProgramOptions read_program_options(nb::handle options);
StreamOptions read_stream_options(nb::handle options);
EventOptions read_event_options(nb::handle options);
CopyOptions read_copy_options(nb::handle options);

}  // namespace cupola::python
