#include "driver/execution/launch.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"
#include "driver/execution/event.hpp"
#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

std::string dimensions(const ptx::Dim3& size) {
  return fmt::format("({}, {}, {})", size[0], size[1], size[2]);
}

bool fits_within(const ptx::Dim3& size, const ptx::Dim3& limit) {
  return volume(size) > 0 && size[0] <= limit[0] && size[1] <= limit[1] && size[2] <= limit[2];
}

void read_argument_buffer(const ptx::KernelInfo& info, void** extra, std::span<std::byte> into) {
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, "`extra` has the unknown key {}", extra[0]);
      size = static_cast<const size_t*>(extra[1]);
    }
  }
  if (into.empty()) return;
  require(buffer != nullptr && size != nullptr, "`extra` lacks the argument buffer or its size");
  if (*size > into.size()) {
    refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "{} takes {} bytes of arguments, not {}", info.name,
           into.size(), *size);
  }
  require(*size == into.size(), "{} takes {} bytes of arguments, not {}", info.name, into.size(),
          *size);
  std::memcpy(into.data(), buffer, *size);
}

std::vector<std::byte> pack_arguments(const ptx::KernelInfo& info, void** values, void** extra) {
  require(values == nullptr || extra == nullptr, "arguments are given in two ways at once");
  std::vector<std::byte> packed(info.parameter_bytes);
  if (extra != nullptr) {
    read_argument_buffer(info, extra, packed);
    return packed;
  }
  for (size_t i = 0; i < info.parameters.size(); ++i) {
    require(values != nullptr && values[i] != nullptr, "{}: argument {} of {} is missing",
            info.name, i + 1, info.parameters.size());
    std::memcpy(packed.data() + info.parameters[i].offset, values[i], info.parameters[i].size);
  }
  return packed;
}

/// An event that a launch records, with the kind of edge that a capture makes of a wait for it.
struct LaunchEvent {
  std::shared_ptr<Event> event;
  CUgraphEdgeData edge;
};

/// Takes the attributes that belong to the launch alone out of `shape`.
std::vector<LaunchEvent> take_events(LaunchShape& shape) {
  std::vector<LaunchEvent> events;
  if (const auto given = shape.attributes.extract(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)) {
    const auto& trigger = given.mapped().programmaticEvent;
    const unsigned char port = trigger.triggerAtBlockStart != 0
                                   ? CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER
                                   : CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    events.push_back(
        {lookup<Event>(trigger.event), {port, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC}});
  }
  if (const auto given = shape.attributes.extract(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)) {
    events.push_back({lookup<Event>(given.mapped().launchCompletionEvent.event),
                      {CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER}});
  }
  for (const LaunchEvent& each : events) {
    require((each.event->flags & CU_EVENT_DISABLE_TIMING) != 0,
            "an event that a launch records cannot have timing");
  }
  return events;
}

void make_edges_programmatic(Dependencies& after) {
  for (size_t i = 0; i < after.nodes.size(); ++i) {
    if (lookup<Node>(after.nodes[i])->type() != CU_GRAPH_NODE_TYPE_KERNEL ||
        after.data[i].from_port != 0)
      continue;
    after.data[i] = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0,
                     CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  }
}

void launch_in(const StreamPtr& stream, CUfunction handle, LaunchShape shape, void** values,
               void** extra) {
  auto function = resolve_function(handle, stream->context);
  if (function->module->context != stream->context) {
    refuse(CUDA_ERROR_INVALID_HANDLE, "{}: the function and the stream are in different contexts",
           function->info().name);
  }
  if (stream->green) shape.multiprocessors = stream->green->sms.sm.smCount;
  for (const auto& attribute : stream->attributes) {
    if (attribute.first != CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY)
      shape.attributes.insert(attribute);
  }
  if (stream->captured && !shape.attributes.contains(CU_LAUNCH_ATTRIBUTE_PRIORITY)) {
    shape.attributes[CU_LAUNCH_ATTRIBUTE_PRIORITY].priority = stream->priority;
  }
  require(stream->captured || shape.attribute(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
                                      .deviceUpdatableKernelNode.deviceUpdatable == 0,
          "only a graph's kernel can be updated from the device");
  const std::vector<LaunchEvent> events = take_events(shape);
  const bool is_early = shape.attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
                            .programmaticStreamSerializationAllowed != 0;
  auto launch =
      std::make_shared<KernelLaunch>(std::move(function), std::move(shape), values, extra);
  if (stream->captured && is_early) make_edges_programmatic(stream->captured.after);
  submit(stream, std::move(launch));
  // Each is recorded when the kernel ends, which is as late as a GPU may.
  for (const auto& [event, edge] : events) {
    if (stream->captured) {
      event->captured = stream->captured;
      event->captured.after.data.front() = edge;
    } else {
      event->set_record(stream->tail);
    }
  }
}

void launch_kernel(CUfunction handle, const CUlaunchConfig& config, void** values, void** extra) {
  const auto stream = get_stream(config.hStream);
  auto shape = LaunchShape::from(config);  // A bad attribute leaves a capture intact.
  try {
    launch_in(stream, handle, std::move(shape), values, extra);
  } catch (const Refusal& refusal) {
    if (stream->captured) stream->captured.capture->spoil(refusal.code(), refusal.what());
    throw;
  }
}

int release_of(CUlaunchAttributeID id) {
  return id == CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING     ? 13000
         : id == CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION      ? 12080
         : id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ? 12050
                                                                      : 0;
}

}  // namespace

CUlaunchAttributeValue checked_attribute(CUlaunchAttributeID id, CUlaunchAttributeValue value) {
  constexpr size_t kLargestWindow = 128 << 20;
  constexpr unsigned kSyncDomains = 4;
  const CUaccessPolicyWindow& window = value.accessPolicyWindow;
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      value.priority = std::clamp(value.priority, hardware::kGreatestPriority, 0);
      break;
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      require(window.hitRatio >= 0 && window.hitRatio <= 1 && window.num_bytes <= kLargestWindow &&
                  window.missProp != CU_ACCESS_PROPERTY_PERSISTING,
              "a window has at most {} bytes, a hit ratio from 0 to 1, and no misses that persist",
              kLargestWindow);
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      require(
          std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) < kSyncDomains,
          "the device has {} memory sync domains", kSyncDomains);
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      require(value.memSyncDomain <= CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE, "there is no such domain");
      break;
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(static_cast<int>(value.sharedMemCarveout) <= 100, "a carveout is a percentage");
      break;
    case CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING:
      require(value.nvlinkUtilCentricScheduling <= 1, "scheduling for NVLink is 0 or 1");
      break;
    default: break;
  }
  return value;
}

LaunchShape LaunchShape::from(const CUlaunchConfig& config) {
  LaunchShape shape{{config.gridDimX, config.gridDimY, config.gridDimZ},
                    {config.blockDimX, config.blockDimY, config.blockDimZ},
                    config.sharedMemBytes};
  require(config.numAttrs == 0 || config.attrs != nullptr, "the launch attributes are null");
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    switch (attribute.id) {
      case CU_LAUNCH_ATTRIBUTE_IGNORE: break;

      default:
        require(attribute.id <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING,
                "there is no launch attribute {}", static_cast<int>(attribute.id));
        require_release(release_of(attribute.id), "this launch attribute");
        require(attribute.id != CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
                "only a stream has a synchronization policy");
        require(attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE ||
                    attribute.value.clusterSchedulingPolicyPreference <=
                        CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING,
                "there is no such policy for clusters");
        shape.attributes[attribute.id] = checked_attribute(attribute.id, attribute.value);
    }
  }
  return shape;
}

CUlaunchAttributeValue LaunchShape::attribute(CUlaunchAttributeID id) const {
  const auto found = attributes.find(id);
  if (found != attributes.end()) return found->second;
  CUlaunchAttributeValue standard{};
  if (id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP) standard.memSyncDomainMap.remote = 1;
  return standard;
}

std::optional<ptx::Dim3> cluster_size(const Function& function, const LaunchShape& shape) {
  const auto [x, y, z] = shape.attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
  if ((x | y | z) != 0) return ptx::Dim3{x, y, z};
  const auto required = [&](CUfunction_attribute which) -> uint32_t {
    return function.attribute(which);
  };
  const ptx::Dim3 size{required(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                       required(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                       required(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
  return size != ptx::Dim3{} ? std::optional(size) : std::nullopt;
}

ptx::Dim3 grid_in_blocks(const Function& function, const LaunchShape& shape) {
  if (!function.info().grid_counts_clusters) return shape.grid;
  const auto [x, y, z] = cluster_size(function, shape).value_or(ptx::Dim3{1, 1, 1});
  return {shape.grid[0] * x, shape.grid[1] * y, shape.grid[2] * z};
}

int largest_cluster(const Function& function) {
  const int limit = function.attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) != 0
                        ? hardware::kClusterSize
                        : hardware::kPortableClusterSize;
  const int rank = static_cast<int>(function.info().max_cluster_rank);
  return rank > 0 ? std::min(rank, limit) : limit;
}

void check_cluster(const Function& function, const LaunchShape& shape) {
  const ptx::KernelInfo& info = function.info();
  const auto cluster = cluster_size(function, shape);
  const auto [x, y, z] =
      shape.attribute(CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION).preferredClusterDim;
  if ((x | y | z) != 0 && (!cluster || volume(*cluster) == 0 || x % (*cluster)[0] != 0 ||
                           y % (*cluster)[1] != 0 || z % (*cluster)[2] != 0)) {
    refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE,
           "{}: the preferred cluster is not a multiple of the cluster", info.name);
  }
  if (!cluster) {
    if (info.explicit_cluster) {
      refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "{} must be given a cluster size", info.name);
    }
    return;
  }
  const auto reject = [&](const std::string& reason) {
    refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "{}: the cluster {} {}", info.name,
           dimensions(*cluster), reason);
  };
  const auto most = static_cast<uint32_t>(largest_cluster(function));
  if (!fits_within(*cluster, {most, most, most}) || volume(*cluster) > most) {
    reject(fmt::format("must have from 1 to {} blocks", most));
  }
  if (const auto required = cluster_size(function, {}); required && required != cluster) {
    reject("is not the required " + dimensions(*required));
  }
  for (size_t axis = 0; axis < 3; ++axis) {
    if (grid_in_blocks(function, shape)[axis] % (*cluster)[axis] != 0) {
      reject("does not divide the grid " + dimensions(shape.grid));
    }
  }
}

void check_launch(const Function& function, const LaunchShape& shape) {
  using namespace hardware;
  const ptx::KernelInfo& info = function.info();
  if (info.refusal) {
    const std::string reason = fmt::format("{}: {}", ptx::demangled(info.name), *info.refusal);
    tell_user(reason);
    throw Refusal(CUDA_ERROR_NOT_SUPPORTED, reason);
  }
  const auto check_size = [&](const char* what, const ptx::Dim3& size, const ptx::Dim3& limit) {
    if (fits_within(size, limit)) return;
    refuse(CUDA_ERROR_INVALID_VALUE, "{}: the {} {} is not between (1, 1, 1) and {}", info.name,
           what, dimensions(size), dimensions(limit));
  };
  check_size("grid", shape.grid, {kGridWidth, kGridHeight, kGridHeight});
  check_size("block", shape.block, {kThreadsPerBlock, kThreadsPerBlock, kBlockDepth});
  const uint64_t threads = volume(shape.block);
  const uint64_t most_threads = function.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  require(threads <= most_threads, "{}: a block of {} threads is over the limit of {}", info.name,
          threads, most_threads);
  if (info.required_threads && shape.block != *info.required_threads) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} needs the block {}, not {}", info.name,
           dimensions(*info.required_threads), dimensions(shape.block));
  }
  const unsigned most_shared = function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  require(shape.shared_bytes <= most_shared,
          "{}: {} bytes of dynamic shared memory are over its MAX_DYNAMIC_SHARED_SIZE_BYTES of {}",
          info.name, shape.shared_bytes, most_shared);
  check_cluster(function, shape);
  if (shape.cooperative()) {
    const uint64_t size = volume(cluster_size(function, shape).value_or(ptx::Dim3{1, 1, 1}));
    const uint64_t resident = clusters_on_device(function, shape, size) * size;
    if (volume(grid_in_blocks(function, shape)) > resident) {
      refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
             "{}: {} blocks cannot run together; the device holds {}", info.name,
             volume(grid_in_blocks(function, shape)), resident);
    }
  }
}

KernelLaunch::KernelLaunch(FunctionPtr target, LaunchShape launch_shape, void** values,
                           void** extra)
    : function(std::move(target)), shape(std::move(launch_shape)) {
  context = function->module->context;
  check_launch(*function, shape);
  arguments = pack_arguments(function->info(), values, extra);
}

std::string KernelLaunch::summary() const {
  return fmt::format("{}, grid {}, block {}, {} shared bytes", function->info().name,
                     dimensions(shape.grid), dimensions(shape.block), shape.shared_bytes);
}

extern "C" {

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** values, void** extra) {
  return call(__func__, [&] {
    launch_kernel(function,
                  {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream}, values,
                  extra);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** values,
                          void** extra) {
  return call(__func__, [&] { launch_kernel(function, deref(config), values, extra); });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** values) {
  return call(__func__, [&] {
    CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
    cooperative.value.cooperative = 1;
    launch_kernel(
        function,
        {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, &cooperative, 1},
        values, nullptr);
  });
}

}  // extern "C"
}  // namespace cupola::sim
