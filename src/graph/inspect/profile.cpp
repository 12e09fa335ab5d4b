#include <cupola/graph/profile.hpp>

#include <algorithm>

#include <cupola/core/file.hpp>
#include <cupola/graph/picture.hpp>
#include <nlohmann/json.hpp>

#include <cupola/core/text.hpp>
#include "core/failure.hpp"
#include "graph/storage/model.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace {

using detail::GraphModel;
using detail::NodePlace;

constexpr EventOptions kTimed{.timing_enabled = true};

Milliseconds median_of(std::vector<Milliseconds> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double microseconds(Milliseconds time) { return 1000 * time.count(); }

/// The nodes to time, in the order in which they are reported. Bodies cannot hold events.
void list_timed(const GraphModel& model, const std::map<NodePlace, std::size_t>& branches,
                std::size_t graph, int depth, std::vector<std::pair<NodePlace, int>>& timed) {
  if (std::cmp_greater(depth, detail::kDeepestStoredNesting)) {
    throw ValueError("the graph nests too deeply to be profiled");
  }
  for (std::size_t node = 0; node < model.graphs[graph].nodes.size(); ++node) {
    timed.emplace_back(NodePlace{graph, node}, depth);
    if (model.graphs[graph].nodes[node].type() == NodeType::ChildGraph) {
      list_timed(model, branches, branches.at({graph, node}), depth + 1, timed);
    }
  }
}

void mark_critical_path(const GraphModel& model, const std::map<NodePlace, std::size_t>& branches,
                        std::size_t graph, const std::map<NodePlace, NodeTiming*>& timings) {
  const std::vector<detail::ModelNode>& nodes = model.graphs[graph].nodes;
  std::vector<Milliseconds> finish(nodes.size());
  std::vector<std::optional<std::size_t>> slowest_before(nodes.size());
  std::optional<std::size_t> last;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    std::optional<std::size_t>& slowest = slowest_before[i];
    for (const detail::ModelEdge& edge : nodes[i].after) {
      if (!slowest || finish[edge.from] > finish[*slowest]) slowest = edge.from;
    }
    finish[i] = (slowest ? finish[*slowest] : Milliseconds{}) + timings.at({graph, i})->duration;
    if (!last || finish[i] >= finish[*last]) last = i;
  }
  for (; last; last = slowest_before[*last]) {
    timings.at({graph, *last})->is_critical = true;
    if (nodes[*last].type() == NodeType::ChildGraph) {
      mark_critical_path(model, branches, branches.at({graph, *last}), timings);
    }
  }
}

/// The median time of a launch. `sample` is given the event at the start of each that counts.
template <class Sample>
Milliseconds time_launches(const GraphDefinition& definition, const Stream& stream,
                           const ProfileOptions& options, Sample sample) {
  const Graph graph = definition.instantiate({.auto_free_on_launch = true});
  graph.launch(stream, options.bindings);
  std::vector<Milliseconds> totals;
  for (int i = 0; i < options.repeat; ++i) {
    stream.sync();
    const Event start = stream.record(kTimed);
    graph.launch(stream);
    const Event end = stream.record(kTimed);
    end.sync();
    totals.push_back(end - start);
    sample(start);
  }
  return median_of(totals);
}

}  // namespace

GraphProfile GraphDefinition::profile(const Stream& stream, const ProfileOptions& options) const {
  if (options.repeat < 1) throw ValueError("repeat must be at least 1");
  const GraphModel model = detail::model_of(*this);
  if (!model.obstacle_to_copying.empty()) {
    throw ValueError("the graph cannot be profiled: " + model.obstacle_to_copying);
  }
  for (const detail::ModelRegion& region : model.regions)
    detail::state_of(*region.live).resident_address();
  const auto branches = first_branches(model);
  std::vector<std::pair<NodePlace, int>> timed;
  list_timed(model, branches, 0, 0, timed);
  const Device device = stream.device();
  detail::NodeMarks marks;
  for (const auto& entry : timed)
    marks.try_emplace(entry.first, Event{device, kTimed}, Event{device, kTimed});

  GraphProfile profile;
  std::map<NodePlace, std::vector<Milliseconds>> starts;
  std::map<NodePlace, std::vector<Milliseconds>> durations;
  profile.total = time_launches(build_from(model, {device}), stream, options, [](const Event&) {});
  profile.measured_total =
      time_launches(build_from(model, {device}, marks), stream, options, [&](const Event& start) {
        for (const auto& [place, events] : marks) {
          starts[place].push_back(events.first - start);
          durations[place].push_back(events.second - events.first);
        }
      });

  std::map<NodePlace, NodeTiming*> timings;
  Milliseconds longest{1e-9};
  profile.nodes.reserve(timed.size());
  for (const auto& [place, depth] : timed) {
    const detail::ModelNode& node = model.graphs[place.graph].nodes[place.node];
    timings[place] = &profile.nodes.emplace_back(NodeTiming{model.label_of(node), node.type(),
                                                            depth, median_of(starts[place]),
                                                            median_of(durations[place])});
    longest = std::max(longest, timings[place]->duration);
  }
  mark_critical_path(model, branches, 0, timings);

  std::map<NodePlace, detail::NodeShade> shades;
  for (const auto& [place, timing] : timings) {
    shades[place] = {timing->duration / longest,
                     fmt::format("{:.1f} us", microseconds(timing->duration)), timing->is_critical};
  }
  profile.dot = draw(model, shades);
  return profile;
}

std::string GraphProfile::table() const {
  std::string text =
      fmt::format("{:>12} {:>12}    node (* on the critical path)\n", "start (us)", "time (us)");
  for (const NodeTiming& node : nodes) {
    text += fmt::format("{:12.1f} {:12.1f}  {} {:{}}{}\n", microseconds(node.start),
                        microseconds(node.duration), node.is_critical ? '*' : ' ', "",
                        2 * node.depth, printable(node.label));
  }
  return text + fmt::format("A launch takes {:.1f} us; measuring its nodes added {:.1f} us.\n",
                            microseconds(total), microseconds(measured_total - total));
}

std::string GraphProfile::trace() const {
  // Slices on one track must not overlap, so nodes that ran side by side get a track each.
  std::vector<Milliseconds> track_ends;
  auto events = nlohmann::json::array();
  std::vector<NodeTiming> by_start = nodes;
  std::ranges::stable_sort(by_start, {}, &NodeTiming::start);
  for (const NodeTiming& node : by_start) {
    auto track =
        std::ranges::find_if(track_ends, [&](Milliseconds end) { return end <= node.start; });
    if (track == track_ends.end()) track = track_ends.emplace(track);
    *track = node.start + node.duration;
    events.push_back({{"name", node.label},
                      {"cat", to_string(node.type)},
                      {"ph", "X"},
                      {"ts", microseconds(node.start)},
                      {"dur", microseconds(node.duration)},
                      {"pid", 1},
                      {"tid", 1 + (track - track_ends.begin())},
                      {"args", {{"critical", node.is_critical}}}});
  }
  const nlohmann::json trace{{"traceEvents", events},
                             {"otherData",
                              {{"launch_us", microseconds(total)},
                               {"added_by_measuring_us", microseconds(measured_total - total)}}}};
  return trace.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void GraphProfile::save(const std::filesystem::path& path) const {
  if (path.extension() == ".json") return write_file(path, trace());
  if (path.extension() == ".txt") return write_file(path, table());
  save_picture(dot, path);
}

}  // namespace cupola
