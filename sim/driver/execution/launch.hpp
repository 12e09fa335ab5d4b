#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "driver/code/code.hpp"
#include "driver/execution/action.hpp"

namespace cupola::sim {

struct LaunchShape {
  ptx::Dim3 grid{};
  ptx::Dim3 block{};
  unsigned shared_bytes = 0;
  std::map<CUlaunchAttributeID, CUlaunchAttributeValue> attributes;

  unsigned multiprocessors = hardware::kMultiprocessors;  ///< Fewer in a green context.

  static LaunchShape from(const CUlaunchConfig& config);

  /// The default if it was never set.
  CUlaunchAttributeValue attribute(CUlaunchAttributeID id) const;
  bool cooperative() const { return attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0; }
};

/// The value as the driver keeps it. Refuses one that is out of range.
CUlaunchAttributeValue checked_attribute(CUlaunchAttributeID id, CUlaunchAttributeValue value);

/// The cluster size of a launch, from its attributes or else from the function.
std::optional<ptx::Dim3> cluster_size(const Function& function, const LaunchShape& shape);
ptx::Dim3 grid_in_blocks(const Function& function, const LaunchShape& shape);
int largest_cluster(const Function& function);
/// Refuses a cluster size that the function, the grid or the device rules out.
void check_cluster(const Function& function, const LaunchShape& shape);
/// Refuses a launch that the device could not start.
void check_launch(const Function& function, const LaunchShape& shape);

int blocks_per_multiprocessor(const Function& function, uint64_t threads, uint64_t shared_bytes);

/// How many clusters of `size` blocks run at once.
int clusters_on_device(const Function& function, const LaunchShape& shape, uint64_t size);

class KernelLaunch final : public Action {
 public:
  /// Checks the shape, and copies the arguments from `values` or else from `extra`.
  KernelLaunch(FunctionPtr function, LaunchShape shape, void** values, void** extra);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_KERNEL; }
  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override;
  std::string summary() const override;

  FunctionPtr function;
  LaunchShape shape;
  std::vector<std::byte> arguments;
};

}  // namespace cupola::sim
