#include <cstring>

#include "code/native_launch.hpp"
#include "graph/nodes/kind.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

template <class T>
  requires std::is_arithmetic_v<T>
void visit_attribute(T& number, Fields& visit) {
  visit.numbers(number);
}
void visit_attribute(Dim3& size, Fields& visit) { visit.numbers(size); }
void visit_attribute(ClusterScheduling& policy, Fields& visit) {
  visit.choice(policy, ClusterScheduling::LoadBalancing);
}
void visit_attribute(MemSyncDomain& domain, Fields& visit) {
  visit.choice(domain, MemSyncDomain::Remote);
}
void visit_attribute(MemSyncDomainMap& map, Fields& visit) {
  visit.numbers(map.default_domain, map.remote_domain);
}

// These are called for an attribute that is set, or that a file says is.
void visit_set_attribute(bool& flag, Fields&) {
  if (!flag) flag = true;
}
template <class T>
void visit_set_attribute(std::optional<T>& value, Fields& visit) {
  if constexpr (std::is_same_v<T, AccessPolicyWindow>) {
    if (!value) value = {closed<Buffer, BufferState>()};
    auto& [memory, hit_ratio, hit, miss] = *value;
    visit.buffer(memory);
    visit.numbers(hit_ratio);
    visit.choice(hit, AccessProperty::Persisting);
    visit.choice(miss, AccessProperty::Persisting);
  } else if constexpr (std::is_same_v<T, Event> || std::is_same_v<T, ProgrammaticEvent>) {
    visit.refuse("a kernel node has an attribute that only a launch can have");
  } else {
    visit_attribute(value ? *value : value.emplace(), visit);
  }
}

/// A file has a bit for each attribute that is set, by the driver's number, and then their values.
/// So a new attribute needs no new version.
void visit_config(LaunchConfig& config, Fields& visit) {
  visit_attribute(config.grid, visit);
  visit_attribute(config.block, visit);
  visit.numbers(config.shmem_size);
  std::uint64_t set = 0;
  if (has_attributes(config)) {
    for_each_attribute(
        [&](const LaunchAttribute& attribute, const auto& value) {
          if (value) set |= std::uint64_t{1} << attribute.id;
        },
        config);
  }
  visit.numbers(set);
  if (set == 0) return;
  for_each_attribute(
      [&](const LaunchAttribute& attribute, auto& value) {
        const std::uint64_t bit = std::uint64_t{1} << attribute.id;
        if (set & bit) visit_set_attribute(value, visit);
        set &= ~bit;
      },
      config);
  if (set != 0) visit.refuse("a kernel node has an attribute that this Cupola does not know");
}

/// Sets those in which `wanted` differs from `current`.
void set_attributes(CUgraphNode node, const LaunchConfig& current, const LaunchConfig& wanted) {
  for_each_attribute(
      [&](const LaunchAttribute& attribute, const auto& before, const auto& value) {
        if (attribute.place != AttributePlace::Anywhere || before == value) return;
        const CUlaunchAttributeValue native = to_native(value);
        const auto& set = driver().cuGraphKernelNodeSetAttribute;
        set.check(set.attempt(node, attribute.id, &native),
                  fmt::format("giving a kernel node its {}", attribute.name));
      },
      current, wanted);
}

/// The driver checks a grid against the cluster size at each step, so the cluster goes first and
/// comes back last.
void set_kernel(CUgraphNode node, const LaunchConfig& from, const LaunchConfig& to,
                NativeParams& described) {
  LaunchConfig between = from;
  if (to.cluster != from.cluster) between.cluster.reset();
  between.is_cooperative = from.is_cooperative && to.is_cooperative;
  set_attributes(node, from, between);
  driver().cuGraphNodeSetParams(node, &described.native);
  set_attributes(node, between, to);
}

LaunchConfig read_config(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& native) {
  LaunchConfig config{.grid = {native.gridDimX, native.gridDimY, native.gridDimZ},
                      .block = {native.blockDimX, native.blockDimY, native.blockDimZ},
                      .shmem_size = native.sharedMemBytes};
  for_each_attribute(
      [&](const LaunchAttribute& attribute, auto& value) {
        if (attribute.place != AttributePlace::Anywhere) return;
        CUlaunchAttributeValue answer{};
        const auto& get = driver().cuGraphKernelNodeGetAttribute;
        const CUresult status = get.attempt(node, attribute.id, &answer);
        // A driver or a GPU that lacks an attribute has not set it either.
        if (status == CUDA_ERROR_INVALID_VALUE || status == CUDA_ERROR_NOT_SUPPORTED) return;
        get.check(status);
        from_native(answer, value);
      },
      config);
  if (const std::optional<Dim3> cluster = config.cluster) {
    const auto [x, y, z] = config.grid;
    config.grid = {x / cluster->x, y / cluster->y, z / cluster->z};
  }
  return config;
}

/// They are given one by one, or as one block among the `extra` options.
ArgumentBlock read_arguments(const CUDA_KERNEL_NODE_PARAMS& native,
                             const std::vector<Parameter>& parameters) {
  if (parameters.empty()) return {};
  ArgumentBlock block;
  block.grow_to(parameters.back().offset + parameters.back().size);
  for (std::size_t i = 0; native.kernelParams && i < parameters.size(); ++i)
    std::memcpy(block.begin() + parameters[i].offset, native.kernelParams[i], parameters[i].size);
  if (native.kernelParams) return block;

  const void* start = nullptr;
  std::size_t size = 0;
  for (void** option = native.extra; option && *option != CU_LAUNCH_PARAM_END; option += 2) {
    if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) start = option[1];
    if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const std::size_t*>(option[1]);
  }
  if (!start) throw NotImplementedError("the driver does not give this node's arguments");
  std::memcpy(block.begin(), start, std::min(size, block.size()));
  return block;
}

std::string dims_text(Dim3 size) {
  if (size.z > 1) return fmt::format("{}x{}x{}", size.x, size.y, size.z);
  return size.y > 1 ? fmt::format("{}x{}", size.x, size.y) : std::to_string(size.x);
}

class KernelKind final : public KindOf<node::Kernel> {
 public:
  KernelKind()
      : KindOf("kernel", CU_GRAPH_NODE_TYPE_KERNEL, "#cfe3f7", InBody::Yes, InChild::Yes,
               Updatable::Yes) {}

  KernelCall blank() const override {
    return Access::begin_with<KernelCall>(closed<Kernel, KernelState>());
  }

  void fields(KernelCall& call, Fields& visit) const override {
    visit.call(call);
    if (visit.sees_numbers || has_attributes(call.config)) visit_config(call.config, visit);
  }

  void prepare(KernelCall& call, const ContextState& context) const override {
    LaunchConfig& config = call.config;
    if (!has_attributes(config)) return;
    for_each_attribute(
        [](const LaunchAttribute& attribute, const auto& value) {
          if (!value || attribute.place != AttributePlace::Streams) return;
          fail<ValueError>("a node cannot have a {}: add an edge of that kind instead",
                           attribute.name);
        },
        config);
    prepare_config(config, state_of(call.kernel()), context);
  }

  void to_driver(const KernelCall& call, NativeParams& to) const override {
    KernelState& kernel = state_of(call.kernel());
    const std::vector<Parameter>& parameters = kernel.signature.parameters;
    void** arguments = to.scratch<void*>(parameters.size());
    auto* block = const_cast<std::byte*>(call.block().data());
    for (void** next = arguments; const Parameter& each : parameters) *next++ = block + each.offset;
    to.native.kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v3>(
        NativeLaunch{kernel, call.config, to.context}.for_node(arguments));
  }

  void finish(NodeParams& params, CUgraphNode node, const NativeParams&) const override {
    const LaunchConfig& config = std::get<KernelCall>(params).config;
    if (has_attributes(config)) set_attributes(node, {}, config);
  }

  CUresult update(CUgraphNode node, const NodeParams& from, const NodeParams& to,
                  NativeParams& described) const override {
    const auto& old = std::get<KernelCall>(from);
    const LaunchConfig& config = std::get<KernelCall>(to).config;
    if (config.programmatic_stream_serialization != old.config.programmatic_stream_serialization) {
      throw ValueError(
          "an update cannot change programmatic_stream_serialization, which in a graph is the kind "
          "of a node's edges: replace those instead");
    }
    try {
      set_kernel(node, old.config, config, described);
    } catch (const Error&) {
      if (!have_same_attributes(old.config, config)) {
        NativeParams before{from, described.context};
        set_kernel(node, config, old.config, before);
      }
      throw;
    }
    return CUDA_SUCCESS;
  }

  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUDA_KERNEL_NODE_PARAMS native{};
    driver().cuGraphKernelNodeGetParams(node, &native);
    const Kernel kernel = kernel_of_node(native.kern, native.func);
    auto call = Access::begin_with<KernelCall>(kernel);
    Access::parts_of(call).block = read_arguments(native, kernel.signature().parameters);
    Access::parts_of(call).is_foreign = true;
    call.config = read_config(node, native);
    return call;
  }

  std::string caption(const KernelCall& call) const override {
    return fmt::format("grid {}, block {}", dims_text(call.config.grid),
                       dims_text(call.config.block));
  }

  std::string title_of(const NodeParams& params) const override {
    const Kernel& kernel = std::get<KernelCall>(params).kernel();
    return kernel.is_closed() ? "kernel" : "kernel " + kernel.name();
  }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Kernel>() {
  return immortal<KernelKind>();
}

}  // namespace cupola::detail
