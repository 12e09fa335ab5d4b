// A model in Graphviz's language.

#include <algorithm>
#include <set>

#include <cupola/core/text.hpp>
#include "core/failure.hpp"
#include "graph/storage/model.hpp"

namespace cupola {
namespace detail {
namespace {

/// Inside quotes, Graphviz still gives a meaning to backslashes and to entities.
std::string dot_text(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string result;
  for (const char c : printable(text.substr(0, kLongest))) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '&' ? "&amp;" : std::string(1, c);
  }
  return text.size() > kLongest ? result + "..." : result;
}

class Drawing {
 public:
  Drawing(const GraphModel& model, const std::map<NodePlace, NodeShade>& shades)
      : model_(model), shades_(shades), first_branches_(first_branches(model)) {}

  std::string run() && {
    line("digraph {{");
    line("compound=true; fontname=Helvetica; fontsize=10; ranksep=0.3; nodesep=0.3");
    line(
        "node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11, "
        "color=\"#667788\"]");
    line("edge [color=\"#556677\", arrowsize=0.7]");
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      const SymbolState& input = model_.inputs[i];
      line(
          "input{} [label=\"input {}\\n{}\", shape=invhouse, style=filled, fillcolor=\"#fff9db\", "
          "color=\"#b08900\"]",
          i, dot_text(input.name),
          input.kind == SymbolState::Kind::Buffer ? fmt::format("{} bytes", input.size)
                                                  : std::string{to_string(input.dtype)});
    }
    draw_graph(0, 0);
    // After the boxes: an edge inside one would draw both its ends into it.
    text_ += crossing_edges_;
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    text_ += fmt::vformat(format, fmt::make_format_args(args...)) + '\n';
  }

  void draw_graph(std::size_t graph, std::size_t depth) {
    const std::vector<ModelNode>& nodes = model_.graphs[graph].nodes;
    if (depth > kDeepestStoredNesting) throw ValueError("the graph nests too deeply to be drawn");
    if (nodes.empty()) line("n{}_0 [label=nothing, shape=plaintext, style=\"\"]", graph);
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const ModelNode& node = nodes[index];
      if (node.branch_count() > 0)
        line("subgraph cluster_n{}_{} {{ label=\"\"; style=rounded; color=\"#99aabb\"", graph,
             index);
      draw_node({graph, index}, node);
      for (std::size_t i = 0; i < node.branch_count(); ++i) {
        const std::size_t branch = first_branches_.at({graph, index}) + i;
        line("subgraph cluster_g{} {{ label=\"{}\"; labeljust=l; style=\"rounded,dashed\"", branch,
             kind_of(*node.params).branch_title(*node.params, i));
        draw_graph(branch, depth + 1);
        line("}}");
        line("n{}_{} -> n{}_0 [lhead=cluster_g{}, style=dotted, minlen=2]", graph, index, branch,
             branch);
      }
      if (node.branch_count() > 0) line("}}");
      for (const ModelEdge& edge : node.after) draw_edge(graph, edge.from, index);
    }
  }

  void draw_node(NodePlace place, const ModelNode& node) {
    std::string label = dot_text(model_.label_of(node));
    if (node.type() == NodeType::Kernel && label.starts_with("kernel ")) label.erase(0, 7);
    if (const std::string detail = kind_of(*node.params).caption_of(*node.params); !detail.empty())
      label += "\\n" + detail;
    std::string look = fmt::format("fillcolor=\"{}\"", kind_of(*node.params).colour);
    if (const auto shade = shades_.find(place); shade != shades_.end()) {
      label += "\\n" + shade->second.caption;
      look = fmt::format("fillcolor=\"0.04 {:.2f} 1.0\"{}", 0.05 + 0.6 * shade->second.share,
                         shade->second.is_critical ? ", penwidth=2.5, color=\"#b00020\"" : "");
    }
    line("n{}_{} [label=\"{}\", {}]", place.graph, place.node, label, look);

    std::set<std::uint32_t> inputs;
    for (const ModelOperand& operand : node.operands) {
      if (operand.kind == ModelOperand::Kind::Input && inputs.insert(operand.index).second) {
        crossing_edges_ += fmt::format("input{} -> n{}_{} [style=dashed, color=\"#b08900\"]\n",
                                       operand.index, place.graph, place.node);
      }
    }
  }

  /// What follows a box is drawn below all of it, from its last node.
  void draw_edge(std::size_t graph, std::size_t from, std::size_t to) {
    NodePlace tail{graph, from};
    for (auto inner = first_branches_.find(tail); inner != first_branches_.end();
         inner = first_branches_.find(tail)) {
      tail = {inner->second,
              std::max<std::size_t>(model_.graphs[inner->second].nodes.size(), 1) - 1};
    }
    const std::string style =
        tail.graph == graph ? "" : fmt::format(" [ltail=cluster_n{}_{}, minlen=3]", graph, from);
    crossing_edges_ += fmt::format("n{}_{} -> n{}_{}{}\n", tail.graph, tail.node, graph, to, style);
  }

  const GraphModel& model_;
  const std::map<NodePlace, NodeShade>& shades_;
  const std::map<NodePlace, std::size_t> first_branches_;
  std::string text_;
  std::string crossing_edges_;
};

}  // namespace

std::string draw(const GraphModel& model, const std::map<NodePlace, NodeShade>& shades) {
  return Drawing{model, shades}.run();
}

}  // namespace detail

std::string GraphDefinition::to_dot() const { return draw(detail::model_of(*this)); }

}  // namespace cupola
