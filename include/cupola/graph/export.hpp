#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <cupola/code/object_code.hpp>
#include <cupola/graph/storage.hpp>
#include <cupola/memory/fixed_memory_resource.hpp>

/// Files of graphs that hold other libraries' kernels. Such kernels' arguments hide addresses, so
/// nothing is relocated: the memory comes from a `FixedMemoryResource`, and loading puts it back at
/// the same addresses. `load_graph` and `load_graphs` read these files.
namespace cupola {

/// Keeps a copy of the code that the process loads from now on, which the driver does not give
/// back. It takes CUPTI's one subscription, so turn it off for a profiler that needs that.
void record_code(bool is_on = true);

struct ExportOptions {
  /// Stored with its contents, such as weights and state.
  std::vector<AddressRange> saved{};
  /// Written by the graphs before they read it, so only its place is stored.
  std::vector<AddressRange> scratch{};
  /// Addresses that linger in unused parts of arguments, and that no kernel follows.
  std::vector<AddressRange> ignored{};
  /// What other libraries loaded, where `record_code` could not see it.
  std::vector<ObjectCode> code{};
};

/// Writes graphs that share their code and memory. Throws `ValueError`, naming the node or the
/// variable, for an address outside that memory, a kernel whose code was not seen, or work on the
/// host.
void export_graphs(const std::map<std::string, GraphDefinition>& graphs,
                   const std::filesystem::path& path, const ExportOptions& options);

/// Every value among the nodes' operands and arguments that could be an address, in order.
std::vector<std::uintptr_t> addresses_in(const GraphDefinition& definition);

}  // namespace cupola
