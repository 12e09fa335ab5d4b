#include <array>

#include "graph/kinds/kind.hpp"

namespace cupola::python {
namespace {

node::Allocate to_allocation(std::size_t size, nb::handle device, std::string_view memory_type,
                             nb::handle peers) {
  node::Allocate allocation{size};
  if (!device.is_none()) allocation.device = to_device(device);
  if (memory_type == "host" || memory_type == "managed") {
    allocation.memory_type =
        memory_type == "host" ? GraphMemoryType::Host : GraphMemoryType::Managed;
  } else if (memory_type != "device") {
    throw ValueError("Invalid memory_type: it must be 'device', 'host' or 'managed'");
  }
  if (!peers.is_none()) {
    for (const nb::handle peer : peers) allocation.peer_access.push_back(to_device(peer));
  }
  return allocation;
}

}  // namespace

template <>
void bind_kind<NodeType::Allocate>(const KindBinder& binder) {
  using Allocation = const node::Allocate&;
  NodeClass<NodeType::Allocate>(binder.module, "AllocNode",
                                "Allocates memory, at the same address in every launch.")
      .attribute("dptr", &node::Allocate::address, "The address of the allocation.")
      .attribute("bytesize", &node::Allocate::size, "The size of the allocation in bytes.")
      .attribute(
          "device_id", [](Allocation a) { return a.device ? a.device->id() : -1; },
          "The ordinal of the device that the memory is on.")
      .attribute(
          "memory_type",
          [](Allocation a) {
            return std::array{"device", "host", "managed"}[static_cast<int>(a.memory_type)];
          },
          "'device', 'host' or 'managed'.")
      .attribute(
          "peer_access",
          [](Allocation a) {
            nb::list ids;
            for (const Device peer : a.peer_access) ids.append(peer.id());
            return AnyObject{nb::tuple{ids}};
          },
          "The other devices that may use it.")
      .def_prop_ro(
          "buffer", [](const NodeObject& self) { return self.node.buffer(); },
          "The memory as a Buffer, for the nodes after this one.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "allocate",
        [](const Self& self, std::size_t size, const DeviceLike& device,
           std::string_view memory_type, const AnyObject& peers) {
          return add_to<NodeOf<NodeType::Allocate>>(
              self, to_allocation(size, device, memory_type, peers));
        },
        "size"_a, nb::kw_only(), "device"_a = nb::none(), "memory_type"_a = "device",
        "peer_access"_a = nb::none(), "Add a node that allocates. Its address is known at once.");
  });
}

template <>
void bind_kind<NodeType::Free>(const KindBinder& binder) {
  NodeClass<NodeType::Free>(binder.module, "FreeNode", "Frees what an allocate node allocated.")
      .attribute("dptr", &node::Free::address, "The address that is freed.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "deallocate",
        [](const Self& self, const AddressLike& address) {
          return add_to<NodeOf<NodeType::Free>>(self, node::Free{to_address(address, "dptr")});
        },
        "dptr"_a, "Add a node that frees what an allocate node allocated.");
  });
}

}  // namespace cupola::python
