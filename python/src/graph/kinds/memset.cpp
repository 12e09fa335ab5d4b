#include "graph/kinds/kind.hpp"

namespace cupola::python {

template <>
void bind_kind<NodeType::Memset>(const KindBinder& binder) {
  NodeClass<NodeType::Memset>(binder.module, "MemsetNode", "Fills memory.")
      .attribute(
          "dptr", [](const node::Memset& fill) { return fill.dst.address; },
          "The address that is filled.")
      .attribute("value", &node::Memset::value, "The pattern, as an integer.")
      .attribute("element_size", &node::Memset::element_size, "1, 2 or 4 bytes.")
      .attribute("width", &node::Memset::width, "The elements in each row.")
      .attribute("height", &node::Memset::height, "The number of rows.")
      .attribute("pitch", &node::Memset::pitch, "The bytes from one row to the next.")
      .def(
          "update",
          [](const NodeObject& self, const MemoryLike& dst, const AnyObject& value, Size width,
             Size height, Size pitch, const AnyObject& dst_owner) {
            auto fill = current_params<node::Memset>(self);
            update_operand(fill.dst, dst, dst_owner, "dst");
            if (!value.is_none()) set_fill_value(fill, value);
            fill.width = width.value_or(fill.width);
            fill.height = height.value_or(fill.height);
            fill.pitch = pitch.value_or(fill.pitch);
            update_node(self, std::move(fill));
          },
          nb::kw_only(), "dst"_a = nb::none(), "value"_a = nb::none(), "width"_a = nb::none(),
          "height"_a = nb::none(), "pitch"_a = nb::none(), "dst_owner"_a = nb::none(),
          "Change it for later instantiations. What is omitted stays.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "memset",
        [](const Self& self, const MemoryLike& dst, const AnyObject& value, std::size_t width,
           std::size_t height, std::size_t pitch, const AnyObject& owner) {
          return add_to<NodeOf<NodeType::Memset>>(
              self, to_memset(dst, value, width, height, pitch, owner));
        },
        "dst"_a, "value"_a, "width"_a, "height"_a = 1, "pitch"_a = 0, nb::kw_only(),
        "dst_owner"_a = nb::none(),
        "Add a node that fills `width` elements with an int from 0 to 255, or 1, 2 or 4 bytes.");
  });
}

}  // namespace cupola::python
