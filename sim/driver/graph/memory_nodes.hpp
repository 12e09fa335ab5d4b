// Memory that graphs allocate. Its address is fixed when the node is made.
//
// Whether it counts as allocated follows the order of the calls (`Allocation::released`); whether
// it can be used follows the order in which the work runs (`Allocation::storage`).
#pragma once

#include <span>

#include "driver/graph/graph.hpp"
#include "driver/memory/address_space.hpp"

namespace cupola::sim {

/// Held by its nodes and, while it is allocated, by itself.
struct GraphMemory {
  GraphMemory() = default;
  GraphMemory(const GraphMemory&) = delete;
  ~GraphMemory();

  AllocationPtr allocation;
  CUDA_MEM_ALLOC_NODE_PARAMS params{};
  std::vector<CUmemAccessDesc> access;
  CUgraph owner = nullptr;
  std::set<CUgraph> freed_in;
  std::shared_ptr<GraphMemory> self;
};

/// An allocation or a free.
class MemoryAction final : public Structural {
 public:
  MemoryAction(CUgraphNodeType type, std::shared_ptr<GraphMemory> target)
      : Structural(type), memory(std::move(target)) {}

  bool allocates() const { return type() == CU_GRAPH_NODE_TYPE_MEM_ALLOC; }
  bool runs_after_fault() const override { return !allocates(); }
  void run(const RunScope& scope) const override;
  std::string summary() const override;

  std::shared_ptr<GraphMemory> memory;
};

/// Also sets `params.dptr`.
Node& add_allocation_node(Graph& graph, const Dependencies& after,
                          CUDA_MEM_ALLOC_NODE_PARAMS& params);
Node& add_free_node(Graph& graph, const Dependencies& after, CUdeviceptr address);

/// Books a launch's allocations and frees, given in order, or refuses and books none.
void book_graph_memory(std::span<const MemoryAction* const> actions, bool auto_free);

/// Books a free from outside any graph, and returns the work that does it.
std::shared_ptr<const MemoryAction> free_graph_memory(const Allocation& allocation);

}  // namespace cupola::sim
