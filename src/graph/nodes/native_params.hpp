#pragma once

#include <array>
#include <vector>

#include <cupola/graph/node_params.hpp>

#include "code/native_launch.hpp"
#include "device/context_state.hpp"

namespace cupola::detail {

/// A node's parameters as the driver takes them. They point into `params`, which must not move.
class NativeParams {
 public:
  NativeParams(const NodeParams& params, const ContextState& context);
  NativeParams(const NativeParams&) = delete;

  CUgraphNodeParams native;

 private:
  void point_to_arguments(const KernelCall& call);
  void describe_allocation(const node::Allocate& allocation, const ContextState& context);

  std::array<void*, 16> few_arguments_;
  std::vector<void*> many_arguments_;
  std::vector<CUmemAccessDesc> access_;
};

inline CUDA_KERNEL_NODE_PARAMS native_kernel_params(const LaunchConfig& config, CUfunction function,
                                                    void** arguments) {
  const NativeLaunch launch{config, nullptr};
  const CUlaunchConfig& shape = launch.config;
  return {function,        shape.gridDimX,  shape.gridDimY,       shape.gridDimZ, shape.blockDimX,
          shape.blockDimY, shape.blockDimZ, shape.sharedMemBytes, arguments};
}

/// Whether two shapes agree in all that is a node's attribute, as opposed to its parameter.
inline bool same_attributes(const LaunchConfig& a, const LaunchConfig& b) {
  return a.cluster == b.cluster && a.is_cooperative == b.is_cooperative &&
         a.priority == b.priority &&
         a.cluster_scheduling_policy_preference == b.cluster_scheduling_policy_preference;
}
/// Sets those in which `wanted` differs from `current`.
void set_kernel_attributes(CUgraphNode node, const LaunchConfig& current,
                           const LaunchConfig& wanted);

/// An executable's copy must keep the memory types that its node was made with, and a captured one
/// has "unified" for both. Other kinds of node are left as they are.
void keep_declared_memory_types(CUgraphNode node, CUgraphNodeParams& native);

CUgraphNodeParams native_child_params(CUgraph child);

}  // namespace cupola::detail
