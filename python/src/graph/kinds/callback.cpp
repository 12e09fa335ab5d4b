#include "graph/kinds/kind.hpp"
#include "launch/host_callback.hpp"

namespace cupola::python {

template <>
void bind_kind<NodeType::Callback>(const KindBinder& binder) {
  NodeClass<NodeType::Callback>(binder.module, "HostCallbackNode", "Runs a function on the host.")
      .attribute(
          "callback",
          [](const node::Callback& call) { return AnyObject{python_callable_of(call.function)}; },
          "The Python callable; None for a function pointer.")
      .def(
          "update",
          [](const NodeObject& self, const AnyObject& function, const AnyObject& user_data) {
            update_node(self, node::Callback{to_node_callback(function, user_data)});
          },
          "fn"_a, nb::kw_only(), "user_data"_a = nb::none(),
          "Change the function for later instantiations.");

  binder.define_adders([]<class Self>(nb::class_<Self>& type) {
    type.def(
        "callback",
        [](const Self& self, const AnyObject& function, const AnyObject& user_data,
           std::optional<std::string> name) {
          return add_to<NodeOf<NodeType::Callback>>(
              self, node::Callback{to_node_callback(function, user_data)}, std::move(name));
        },
        "fn"_a.none(), nb::kw_only(), "user_data"_a = nb::none(), "name"_a = nb::none(),
        "Add a node that runs `fn` in every launch, under the rules of host_launch.");
  });
}

}  // namespace cupola::python
