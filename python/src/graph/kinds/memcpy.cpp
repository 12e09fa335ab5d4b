#include "graph/kinds/kind.hpp"

namespace cupola::python {

template <>
void bind_kind<NodeType::Memcpy>(const KindBinder& binder) {
  NodeClass<NodeType::Memcpy>(binder.module, "MemcpyNode", "Copies memory.")
      .attribute(
          "dst", [](const node::Memcpy& copy) { return copy.dst.address; }, "The address written.")
      .attribute(
          "src", [](const node::Memcpy& copy) { return copy.src.address; }, "The address read.")
      .attribute("size", &node::Memcpy::size, "The bytes of one row.")
      .attribute("height", &node::Memcpy::height, "The rows of one slice.")
      .attribute("depth", &node::Memcpy::depth, "The number of slices.")
      .attribute(
          "dst_pitch",
          [](const Memcpy& copy) {
            return std::pair{copy.dst_pitch.row_bytes, copy.dst_pitch.slice_rows};
          },
          "The destination's bytes per row and rows per slice; 0 means no gap.")
      .attribute(
          "src_pitch",
          [](const Memcpy& copy) {
            return std::pair{copy.src_pitch.row_bytes, copy.src_pitch.slice_rows};
          },
          "The source's bytes per row and rows per slice; 0 means no gap.")
      .def(
          "update",
          [](const NodeObject& self, const MemoryLike& dst, const MemoryLike& src, Size size,
             Size height, Size depth, const std::optional<PitchLike>& dst_pitch,
             const std::optional<PitchLike>& src_pitch, const AnyObject& dst_owner,
             const AnyObject& src_owner) {
            auto copy = current_params<node::Memcpy>(self);
            update_operand(copy.dst, dst, dst_owner, "dst");
            update_operand(copy.src, src, src_owner, "src");
            copy.size = size.value_or(copy.size);
            copy.height = height.value_or(copy.height);
            copy.depth = depth.value_or(copy.depth);
            if (dst_pitch) copy.dst_pitch = to_pitch(*dst_pitch);
            if (src_pitch) copy.src_pitch = to_pitch(*src_pitch);
            update_node(self, std::move(copy));
          },
          nb::kw_only(), "dst"_a = nb::none(), "src"_a = nb::none(), "size"_a = nb::none(),
          "height"_a = nb::none(), "depth"_a = nb::none(), "dst_pitch"_a = nb::none(),
          "src_pitch"_a = nb::none(), "dst_owner"_a = nb::none(), "src_owner"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "memcpy",
        [](const Self& self, const MemoryLike& dst, const MemoryLike& src, std::size_t size,
           std::size_t height, std::size_t depth, const PitchLike& dst_pitch,
           const PitchLike& src_pitch, const AnyObject& dst_owner, const AnyObject& src_owner) {
          return add_to<NodeOf<NodeType::Memcpy>>(
              self,
              to_memcpy(dst, src, size, height, depth, dst_pitch, src_pitch, dst_owner, src_owner));
        },
        "dst"_a, "src"_a, "size"_a, nb::kw_only(), "height"_a = 1, "depth"_a = 1, "dst_pitch"_a = 0,
        "src_pitch"_a = 0, "dst_owner"_a = nb::none(), "src_owner"_a = nb::none(),
        "Add a node that copies, as cupola.memcpy does. A Buffer is kept alive; with an address, "
        "so is its owner.");
  });
}

}  // namespace cupola::python
