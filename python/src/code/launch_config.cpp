#include "code/launch_config.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include <nanobind/stl/pair.h>

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(DimsLike, "int | tuple[int, ...]");
CUPOLA_LOOSE_TYPE(Truth, "bool");
CUPOLA_LOOSE_TYPE(TriggerLike, "cupola._core.Event | tuple[cupola._core.Event, bool]");

/// How Python gives and shows a field of this type. By default, as nanobind does.
template <class T>
struct Spelling {
  using Given = T;
  static T read(Given given, const char*) { return given; }
  static T show(const T& value) { return value; }
};

template <class T>
struct Spelling<std::optional<T>> {
  using Given = std::optional<typename Spelling<T>::Given>;
  static std::optional<T> read(const Given& given, const char* name) {
    return given ? std::optional{Spelling<T>::read(*given, name)} : std::nullopt;
  }
  static auto show(const std::optional<T>& value) {
    return value ? std::optional{Spelling<T>::show(*value)} : std::nullopt;
  }
};

template <>
struct Spelling<bool> {
  using Given = Truth;
  static bool read(nb::handle given, const char*) { return static_cast<bool>(nb::bool_{given}); }
  static bool show(bool value) { return value; }
};

template <>
struct Spelling<Dim3> {
  using Given = DimsLike;
  static Dim3 read(nb::handle value, const char* name) {
    const auto refuse = [&] {
      return ValueError(nb::cast<std::string>(
          nb::str("{} must be an int, or a tuple with up to 3 ints, each >= 1 (got {!r})")
              .format(name, value)));
    };
    const bool is_tuple = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
    const std::size_t count = is_tuple ? nb::len(value) : 1;
    if (count < 1 || count > 3) throw refuse();
    std::array<std::uint32_t, 3> sizes{1, 1, 1};
    for (std::size_t i = 0; i < count; ++i) {
      const nb::object item = is_tuple ? nb::object{value[i]} : nb::borrow(value);
      if (!PyIndex_Check(item.ptr()) || !nb::try_cast(item, sizes[i]) || sizes[i] == 0)
        throw refuse();
    }
    return {sizes[0], sizes[1], sizes[2]};
  }
  static Dims show(Dim3 size) { return to_tuple(size); }
};

template <>
struct Spelling<MemSyncDomainMap> {
  using Given = std::pair<std::uint8_t, std::uint8_t>;
  static MemSyncDomainMap read(Given given, const char*) { return {given.first, given.second}; }
  static Given show(MemSyncDomainMap map) { return {map.default_domain, map.remote_domain}; }
};

template <>
struct Spelling<ProgrammaticEvent> {
  using Given = TriggerLike;
  static ProgrammaticEvent read(nb::handle given, const char* name) {
    if (const Event* event = instance_of<Event>(given)) return {*event};
    if (PyTuple_Check(given.ptr()) && nb::len(given) == 2) {
      if (const Event* event = instance_of<Event>(given[0]))
        return {*event, static_cast<bool>(nb::bool_{nb::object{given[1]}})};
    }
    refuse_type(name, "an Event, or (event, at_block_start)", given);
  }
  static std::pair<Event, bool> show(const ProgrammaticEvent& trigger) {
    return {trigger.event, trigger.at_block_start};
  }
};

using Words = std::vector<std::string_view>;
Words words_for(ClusterScheduling) {
  if (stands_in_for_cuda_core) return {"DEFAULT", "SPREAD", "LOAD_BALANCING"};
  return {"default", "spread", "load_balancing"};
}
Words words_for(MemSyncDomain) { return {"default", "remote"}; }
Words words_for(AccessProperty) { return {"normal", "streaming", "persisting"}; }

template <class Enum>
  requires std::is_enum_v<Enum>
struct Spelling<Enum> {
  using Given = std::string_view;
  static Enum read(std::string_view given, const char* name) {
    const Words words = words_for(Enum{});
    std::string choices;
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (std::ranges::equal(given, words[i], {}, tolower, tolower)) return static_cast<Enum>(i);
      choices.append(i == 0 ? "'" : i + 1 < words.size() ? ", '" : " or '").append(words[i]) += "'";
    }
    throw ValueError(std::string{name} + " must be " + choices);
  }
  static std::string_view show(Enum value) {
    return words_for(value).at(static_cast<std::size_t>(value));
  }
};

/// None is 0, as in cuda.core.
std::uint32_t read_shape(std::optional<std::uint32_t> bytes, const char*) {
  return bytes.value_or(0);
}
Dim3 read_shape(const std::optional<DimsLike>& size, const char* name) {
  return Spelling<Dim3>::read(size ? nb::handle{*size} : nb::none(), name);
}

template <class T>
nb::object default_of() {
  return std::is_same_v<T, bool> ? nb::object{nb::bool_{false}} : nb::none();
}

/// The driver takes the nearest priority that it has, where cuda.core refuses as a stream does.
void refuse_priority_as_cuda_core(int priority) {
  if (priority != 0)
    without_gil([&] { const Stream probe{Device::current(), {.priority = priority}}; });
}

/// By name, in the order of the constructor's arguments.
nb::dict fields_of(const LaunchConfig& config) {
  nb::dict fields;
#define SHAPE(name, Type, help) fields[#name] = Spelling<Type>::show(config.name);
#define ATTRIBUTE(name, Type, id, place, help) SHAPE(name, Type, help)
#include <cupola/code/launch_attributes.def>
  if (stands_in_for_cuda_core) fields["priority"] = config.priority.value_or(0);
  return fields;
}

nb::tuple values_of(const LaunchConfig& config) { return nb::tuple{fields_of(config).values()}; }

/// cuda.core shows the first eight. The rest are shown where they are set.
std::string repr_of(const LaunchConfig& config) {
  std::string text;
  int count = 0;
  for (const auto [name, value] : fields_of(config)) {
    if (++count > 8 && (value.is_none() || value.ptr() == Py_False)) continue;
    text += nb::str(count == 1 ? "{}={!r}" : ", {}={!r}").format(name, value).c_str();
  }
  return "LaunchConfig(" + text + ")";
}

void construct_config(LaunchConfig* self
#define SHAPE(name, Type, help) , const std::optional<Spelling<Type>::Given>& name
#define ATTRIBUTE(name, Type, id, place, help) , const Spelling<Type>::Given& name
#include <cupola/code/launch_attributes.def>
) {
  LaunchConfig config;
#define SHAPE(name, Type, help) config.name = read_shape(name, #name);
#define ATTRIBUTE(name, Type, id, place, help) config.name = Spelling<Type>::read(name, #name);
#include <cupola/code/launch_attributes.def>
  if (stands_in_for_cuda_core) refuse_priority_as_cuda_core(config.priority.value_or(0));
  new (self) LaunchConfig{std::move(config)};
}

template <class T>
void define_field(nb::class_<LaunchConfig>& type, const char* name, T LaunchConfig::* field,
                  const char* help) {
  const auto get = [field](const LaunchConfig& self) { return Spelling<T>::show(self.*field); };
  const auto set = [field, name](LaunchConfig& self, const typename Spelling<T>::Given& value) {
    self.*field = Spelling<T>::read(value, name);
  };
  if constexpr (requires(T value) { value.has_value(); }) {
    type.def_prop_rw(name, get, set, nb::for_setter("value"_a.none()), help);
  } else {
    type.def_prop_rw(name, get, set, help);
  }
}

void bind_window(nb::module_& module) {
  using Window = AccessPolicyWindow;
  using Property = Spelling<AccessProperty>;
  nb::class_<Window> window(
      module, "AccessPolicyWindow",
      "Tells the L2 cache how to treat `memory`: `hit_ratio` of the accesses as `hit`, the rest as "
      "`miss`. Each is 'normal', 'streaming' or 'persisting'.");
  define_equality(window, [](const Window& self) { return self.memory.size(); });
  window
      .def(
          "__init__",
          [](Window* self, const Buffer& memory, float ratio, std::string_view hit,
             std::string_view miss) {
            new (self)
                Window{memory, ratio, Property::read(hit, "hit"), Property::read(miss, "miss")};
          },
          "memory"_a, "hit_ratio"_a = 1.0, "hit"_a = "persisting", "miss"_a = "streaming")
      .def_prop_ro(
          "memory", [](const Window& self) { return self.memory; }, "The memory that it covers.")
      .def_ro("hit_ratio", &Window::hit_ratio, "The share of the accesses that `hit` applies to.")
      .def_prop_ro(
          "hit", [](const Window& self) { return Property::show(self.hit); },
          "How the cache treats `hit_ratio` of the accesses.")
      .def_prop_ro(
          "miss", [](const Window& self) { return Property::show(self.miss); },
          "How the cache treats the accesses beyond `hit_ratio`.");
}

}  // namespace

Dims to_tuple(Dim3 size) { return nb::object{nb::make_tuple(size.x, size.y, size.z)}; }

void bind_launch_config(nb::module_& module) {
  bind_window(module);
  nb::class_<LaunchConfig> config(
      module, "LaunchConfig", nb::is_weak_referenceable(),
      "The shape of a launch. With a `cluster`, `grid` counts clusters rather than blocks.");
  define_equality(config, [](const LaunchConfig& self) { return nb::hash(values_of(self)); });
  config.def("__init__", construct_config
#define SHAPE(name, Type, help) , nb::arg(#name) = nb::none()
#define ATTRIBUTE(name, Type, id, place, help) , nb::arg(#name).none() = default_of<Type>()
#include <cupola/code/launch_attributes.def>
  );
#define SHAPE(name, Type, help) define_field(config, #name, &LaunchConfig::name, help);
#define ATTRIBUTE(name, Type, id, place, help) SHAPE(name, Type, help)
#include <cupola/code/launch_attributes.def>
  config
      .def_static("cover", LaunchConfig::cover, "count"_a, "block"_a = 256,
                  "The fewest blocks, but at least one, that give each of `count` items a thread.")
      .def("__reduce__",
           [](const LaunchConfig& self) {
             return nb::make_tuple(nb::type<LaunchConfig>(), values_of(self));
           })
      .def("__repr__", repr_of);
}

}  // namespace cupola::python
