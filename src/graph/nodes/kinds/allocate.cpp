#include "graph/nodes/kind.hpp"
#include "memory/resources/pool_state.hpp"

namespace cupola::detail {
namespace {

class AllocateKind final : public KindOf<node::Allocate> {
 public:
  AllocateKind()
      : KindOf("allocate", CU_GRAPH_NODE_TYPE_MEM_ALLOC, "#d5edcf", InBody::No, InChild::No,
               Updatable::No) {}

  node::Allocate blank() const override { return {}; }

  void fields(node::Allocate& params, Fields& visit) const override {
    auto& [size, device, memory_type, peer_access, address] = params;
    visit.numbers(size);
    visit.choice(memory_type, GraphMemoryType::Managed);
    visit.allocation(params);
  }

  void prepare(node::Allocate& params, const ContextState& context) const override {
    if (!params.device) params.device = Device{context.device};
    if (params.memory_type != GraphMemoryType::Device)
      driver().require(13000, "a graph's allocation of host or managed memory");
    require_pools(*params.device, "a graph's allocation");
  }

  void to_driver(const node::Allocate& params, NativeParams& to) const override {
    CUDA_MEM_ALLOC_NODE_PARAMS_v2& native = to.native.alloc;
    const bool is_host = params.memory_type == GraphMemoryType::Host;
    native.poolProps.allocType = params.memory_type == GraphMemoryType::Managed
                                     ? CU_MEM_ALLOCATION_TYPE_MANAGED
                                     : CU_MEM_ALLOCATION_TYPE_PINNED;
    native.poolProps.location = {is_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
                                 is_host ? 0 : params.device->id()};
    auto* access = to.scratch<CUmemAccessDesc>(params.peer_access.size());
    for (const Device peer : params.peer_access) {
      access[native.accessDescCount++] = {{CU_MEM_LOCATION_TYPE_DEVICE, peer.id()},
                                          CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    }
    if (native.accessDescCount > 0) native.accessDescs = access;
    native.bytesize = params.size;
  }

  void finish(NodeParams& params, CUgraphNode, const NativeParams& made) const override {
    std::get<node::Allocate>(params).address = made.native.alloc.dptr;
  }

  NodeParams from_driver(CUgraphNode node, const ContextPointer&) const override {
    CUDA_MEM_ALLOC_NODE_PARAMS native{};
    driver().cuGraphMemAllocNodeGetParams(node, &native);
    node::Allocate params{.size = native.bytesize, .address = native.dptr};
    if (native.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
      params.device = Device{native.poolProps.location.id};
    } else {
      params.memory_type = GraphMemoryType::Host;
    }
    if (native.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
      params.memory_type = GraphMemoryType::Managed;
    }
    for (const CUmemAccessDesc& access : std::span{native.accessDescs, native.accessDescCount}) {
      if (access.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
          Device{access.location.id} != params.device) {
        params.peer_access.emplace_back(access.location.id);
      }
    }
    return params;
  }

  std::string caption(const node::Allocate& params) const override {
    return fmt::format("{} bytes", params.size);
  }
};

}  // namespace

template <>
const NodeKind& kind_of<node::Allocate>() {
  return immortal<AllocateKind>();
}

}  // namespace cupola::detail
