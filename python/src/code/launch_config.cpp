#include "code/launch_config.hpp"

#include <array>
#include <set>

namespace cupola::python {
namespace {

CUPOLA_LOOSE_TYPE(DimsLike, "int | tuple[int, ...]");
CUPOLA_LOOSE_TYPE(Truth, "bool");

constexpr std::array<std::string_view, 3> kSchedulingNames{"default", "spread", "load_balancing"};
constexpr std::array<std::string_view, 3> kSchedulingCapitals{"DEFAULT", "SPREAD",
                                                              "LOAD_BALANCING"};

Dim3 to_dims(nb::handle value, const char* name) {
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

std::optional<Dim3> to_cluster(nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional{to_dims(value, "cluster")};
}

std::optional<ClusterScheduling> to_scheduling(std::optional<std::string_view> name) {
  if (!name) return std::nullopt;
  for (std::size_t i = 0; i < kSchedulingNames.size(); ++i) {
    if (*name == kSchedulingNames[i] || *name == kSchedulingCapitals[i])
      return static_cast<ClusterScheduling>(i);
  }
  throw ValueError("the scheduling policy must be 'default', 'spread' or 'load_balancing'");
}

std::optional<std::string_view> scheduling_name(const LaunchConfig& config) {
  const auto& policy = config.cluster_scheduling_policy_preference;
  return policy ? std::optional{(stands_in_for_cuda_core
                                     ? kSchedulingCapitals
                                     : kSchedulingNames)[static_cast<int>(*policy)]}
                : std::nullopt;
}

/// The driver takes the nearest priority that it has, where cuda.core refuses as a stream does.
std::optional<int> checked_priority(std::optional<int> priority) {
  static std::set<int> known{0};  // Guarded by the GIL.
  if (!stands_in_for_cuda_core || known.contains(priority.value_or(0))) return priority;
  without_gil([&] { const Stream probe{Device::current(), {.priority = priority}}; });
  known.insert(*priority);
  return priority;
}

std::optional<Dims> cluster_of(const LaunchConfig& config) {
  return config.cluster ? std::optional{to_tuple(*config.cluster)} : std::nullopt;
}

/// In the order of the constructor's arguments.
nb::tuple fields_of(const LaunchConfig& config) {
  return nb::make_tuple(to_tuple(config.grid), cluster_of(config), to_tuple(config.block),
                        config.shmem_size, config.is_cooperative,
                        config.programmatic_stream_serialization, scheduling_name(config),
                        stands_in_for_cuda_core ? config.priority.value_or(0) : config.priority);
}

}  // namespace

Dims to_tuple(Dim3 size) { return nb::object{nb::make_tuple(size.x, size.y, size.z)}; }

void bind_launch_config(nb::module_& module) {
  nb::class_<LaunchConfig> config(
      module, "LaunchConfig", nb::is_weak_referenceable(),
      "The shape of a launch. With a `cluster`, `grid` counts clusters rather than blocks.");
  define_equality(config, [](const LaunchConfig& self) { return nb::hash(fields_of(self)); });
  config
      .def(
          "__init__",
          [](LaunchConfig* self, const DimsLike& grid, const DimsLike& cluster,
             const DimsLike& block, std::optional<std::uint32_t> shmem_size,
             const Truth& is_cooperative, const Truth& is_programmatic,
             std::optional<std::string_view> scheduling, std::optional<int> priority) {
            new (self) LaunchConfig{to_dims(grid, "grid"),
                                    to_cluster(cluster),
                                    to_dims(block, "block"),
                                    shmem_size.value_or(0),
                                    static_cast<bool>(nb::bool_{is_cooperative}),
                                    static_cast<bool>(nb::bool_{is_programmatic}),
                                    to_scheduling(scheduling),
                                    checked_priority(priority)};
          },
          "grid"_a = nb::none(), "cluster"_a = nb::none(), "block"_a = nb::none(),
          "shmem_size"_a = nb::none(), "is_cooperative"_a.none() = false,
          "programmatic_stream_serialization"_a.none() = false,
          "cluster_scheduling_policy_preference"_a = nb::none(), "priority"_a = nb::none())
      .def_static("cover", LaunchConfig::cover, "count"_a, "block"_a = 256,
                  "The fewest blocks, but at least one, that give each of `count` items a thread.")
      .def_prop_rw(
          "grid", [](const LaunchConfig& self) { return to_tuple(self.grid); },
          [](LaunchConfig& self, const DimsLike& value) { self.grid = to_dims(value, "grid"); },
          "The number of blocks, or of clusters.")
      .def_prop_rw(
          "block", [](const LaunchConfig& self) { return to_tuple(self.block); },
          [](LaunchConfig& self, const DimsLike& value) { self.block = to_dims(value, "block"); },
          "The threads in each block.")
      .def_prop_rw(
          "cluster", cluster_of,
          [](LaunchConfig& self, const DimsLike& value) { self.cluster = to_cluster(value); },
          nb::for_setter("value"_a.none()), "The blocks in each cluster.")
      .def_rw("shmem_size", &LaunchConfig::shmem_size, "Dynamic shared memory, in bytes.")
      .def_rw("is_cooperative", &LaunchConfig::is_cooperative, "Whether all blocks run at once.")
      .def_rw("programmatic_stream_serialization", &LaunchConfig::programmatic_stream_serialization,
              "Whether the kernel may start when the one before it signals.")
      .def_prop_rw(
          "cluster_scheduling_policy_preference", scheduling_name,
          [](LaunchConfig& self, std::optional<std::string_view> name) {
            self.cluster_scheduling_policy_preference = to_scheduling(name);
          },
          nb::for_setter("value"_a.none()), "'default', 'spread' or 'load_balancing'.")
      .def_rw("priority", &LaunchConfig::priority, nb::for_setter("value"_a.none()),
              "In place of the stream's.")
      .def("__reduce__",
           [](const LaunchConfig& self) {
             return nb::make_tuple(nb::type<LaunchConfig>(), fields_of(self));
           })
      .def("__repr__", [](const LaunchConfig& self) {
        return nb::str(
                   "LaunchConfig(grid={}, cluster={}, block={}, shmem_size={}, is_cooperative={}, "
                   "programmatic_stream_serialization={}, "
                   "cluster_scheduling_policy_preference={!r}, priority={})")
            .attr("format")(*fields_of(self));
      });
}

}  // namespace cupola::python
