#pragma once

#include "code/attributes.hpp"
#include "code/code_state.hpp"

namespace cupola::detail {

/// A kernel and a `LaunchConfig` as the driver takes them, opted into whatever they need.
class NativeLaunch {
 public:
  [[gnu::always_inline]] NativeLaunch(KernelState& kernel, const LaunchConfig& from,
                                      const ContextState& context, CUstream stream = nullptr)
      : function(kernel.function_in(context, from.shmem_size)),
        config{from.grid.x,  from.grid.y,     from.grid.z, from.block.x, from.block.y,
               from.block.z, from.shmem_size, stream,      attributes_,  0} {
    if (has_attributes(from)) [[unlikely]] {
      add_attributes(kernel, from, context);
    }
  }
  NativeLaunch(const NativeLaunch&) = delete;

  /// Without the attributes, which a node is given one by one.
  CUDA_KERNEL_NODE_PARAMS for_node(void** arguments) const {
    return {function,         config.gridDimX,       config.gridDimY,
            config.gridDimZ,  config.blockDimX,      config.blockDimY,
            config.blockDimZ, config.sharedMemBytes, arguments};
  }

  CUfunction function;
  CUlaunchConfig config;

 private:
  void add_attributes(KernelState& kernel, const LaunchConfig& from, const ContextState& context);

  CUlaunchAttribute attributes_[kLaunchAttributeCount];
};

/// The cluster size that is compiled into a kernel or set on it, if there is one.
std::optional<Dim3> required_cluster(const KernelState& kernel, const ContextState& context);

/// Puts a config in the form in which a graph keeps it. Events become edges there, and are dropped.
void prepare_config(LaunchConfig& config, KernelState& kernel, const ContextState& context);

/// Whether the driver itself multiplies this kernel's grid by `cluster`, as it does for one that is
/// declared with `__block_size__`. Throws if that cannot be told, or if its size is another.
bool counts_grid_in_clusters(KernelState& kernel, Dim3 cluster, const ContextState& context);

/// Allows clusters of more than the portable 8 blocks, if `cluster` is one.
void allow_cluster(const KernelState& kernel, Dim3 cluster, const ContextState& context);

}  // namespace cupola::detail
