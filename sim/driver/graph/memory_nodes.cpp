#include "driver/graph/memory_nodes.hpp"

#include <unordered_map>

#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

using GraphMemories = std::unordered_map<uint64_t, std::weak_ptr<GraphMemory>>;

std::shared_ptr<GraphMemory> graph_memory_at(uint64_t address) {
  const auto& all = immortal<GraphMemories>();
  const auto found = all.find(address);
  require(found != all.end(), "{:#x} is not the address of an allocation node", address);
  return found->second.lock();
}

/// The books of a device's graph memory.
Pool& graph_pool(Device& device) {
  auto& pools = immortal<std::map<CUdevice, Pool>>();
  return pools.try_emplace(device.ordinal, Pool{.device = &device, .is_default = true})
      .first->second;
}

void book_allocation(const std::shared_ptr<GraphMemory>& memory) {
  Allocation& allocation = *memory->allocation;
  if (allocation.placement == Placement::kDevice) {
    graph_pool(*allocation.device).take(allocation.size);
  }
  allocation.released = false;
  memory->self = memory;
}

void book_free(const std::shared_ptr<GraphMemory>& memory) {
  Allocation& allocation = *memory->allocation;
  if (allocation.placement == Placement::kDevice) {
    graph_pool(*allocation.device).give_back(allocation.size);
  }
  allocation.released = true;
  memory->self.reset();
}

/// A conditional body takes them, and then cannot be instantiated.
void check_can_hold_memory_nodes(const Graph& graph) {
  if (graph.owner != nullptr && graph.owner->type() == CU_GRAPH_NODE_TYPE_GRAPH) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "a child graph cannot be given allocation or free nodes");
  }
}

}  // namespace

GraphMemory::~GraphMemory() {
  if (!allocation) return;
  immortal<GraphMemories>().erase(allocation->address);
  free_allocation(allocation);
}

void MemoryAction::run(const RunScope& /*scope*/) const {
  Allocation& allocation = *memory->allocation;
  allocation.storage.reset();
  if (allocates()) give_storage(allocation);
}

std::string MemoryAction::summary() const {
  return fmt::format("{} bytes at {:#x}", memory->allocation->size, memory->allocation->address);
}

Node& add_allocation_node(Graph& graph, const Dependencies& after,
                          CUDA_MEM_ALLOC_NODE_PARAMS& params) {
  check_can_hold_memory_nodes(graph);
  const Pool place = describe_pool(params.poolProps);
  if (place.handle_types != 0 || place.placement == Placement::kHost) {
    refuse(CUDA_ERROR_NOT_SUPPORTED,
           "graph memory cannot be on the host, or shared with a process");
  }
  require(params.bytesize > 0, "the size is 0");
  Device* device = place.device != nullptr ? place.device : current_context()->device;
  if (params.bytesize > device->total_memory) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes are more than the device has", params.bytesize);
  }
  const auto memory = std::make_shared<GraphMemory>();
  if (params.accessDescCount > 0) {
    memory->access.assign(&deref(params.accessDescs), params.accessDescs + params.accessDescCount);
  }
  std::set<CUdevice> peers;
  for (const auto& [location, flags] : memory->access) {
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE || flags == 0) continue;
    peers.insert(get_device(location.id).ordinal);
  }
  memory->owner = graph.handle;
  memory->allocation = reserve_allocation({.placement = place.placement,
                                           .origin = Origin::kGraph,
                                           .size = params.bytesize,
                                           .device = device,
                                           .peers = peers,
                                           .released = true});
  immortal<GraphMemories>()[memory->allocation->address] = memory;
  Node& node =
      add_node(graph, after, std::make_shared<MemoryAction>(CU_GRAPH_NODE_TYPE_MEM_ALLOC, memory));
  note_memory_nodes(graph);
  params.dptr = memory->allocation->address;
  memory->params = params;
  memory->params.accessDescs = memory->access.data();
  return node;
}

Node& add_free_node(Graph& graph, const Dependencies& after, CUdeviceptr address) {
  check_can_hold_memory_nodes(graph);
  const auto memory = graph_memory_at(address);
  require(!memory->freed_in.contains(graph.handle), "the graph already frees {:#x}", address);
  require(graph.handle == memory->owner ? memory->freed_in.empty()
                                        : !memory->freed_in.contains(memory->owner),
          "{:#x} cannot be freed both by the graph that allocates it and by another", address);
  Node& node =
      add_node(graph, after, std::make_shared<MemoryAction>(CU_GRAPH_NODE_TYPE_MEM_FREE, memory));
  note_memory_nodes(graph);
  memory->freed_in.insert(graph.handle);
  return node;
}

void book_graph_memory(std::span<const MemoryAction* const> actions, bool auto_free) {
  std::vector<const MemoryAction*> booked;
  try {
    for (const MemoryAction* action : actions) {
      const Allocation& allocation = *action->memory->allocation;
      if (!action->allocates()) {
        require(!allocation.released, "the graph frees {:#x}, which is not allocated",
                allocation.address);
        book_free(action->memory);
      } else if (allocation.released) {
        book_allocation(action->memory);
      } else {
        require(auto_free, "{:#x} from the graph's last launch has not been freed",
                allocation.address);
        continue;
      }
      booked.push_back(action);
    }
  } catch (const Refusal&) {
    for (; !booked.empty(); booked.pop_back()) {
      (booked.back()->allocates() ? book_free : book_allocation)(booked.back()->memory);
    }
    throw;
  }
}

std::shared_ptr<const MemoryAction> free_graph_memory(const Allocation& allocation) {
  const auto memory = graph_memory_at(allocation.address);
  book_free(memory);
  return std::make_shared<MemoryAction>(CU_GRAPH_NODE_TYPE_MEM_FREE, memory);
}

extern "C" {

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                      void* value) {
  return call(__func__, [&] {
    const Gauge& reserved = graph_pool(get_device(device)).reserved;
    require(attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, "there is no such attribute");
    const bool high = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
                      attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
    deref(static_cast<cuuint64_t*>(value)) = high ? reserved.high : reserved.now;
  });
}

CUresult cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                      void* value) {
  return call(__func__, [&] {
    require(attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
                attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH,
            "only a high watermark can be set");
    graph_pool(get_device(device)).reserved.reset_high(deref(static_cast<cuuint64_t*>(value)));
  });
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  return call(__func__, [&] { graph_pool(get_device(device)).trim(0); });
}

}  // extern "C"
}  // namespace cupola::sim
