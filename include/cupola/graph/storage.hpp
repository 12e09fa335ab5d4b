#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <cupola/graph/definition.hpp>

namespace cupola {

/// What a stored graph cannot carry.
struct LoadOptions {
  /// By default, the current one.
  std::optional<Device> device{};
  /// By the names of their nodes. A missing one is refused, and so is one that no node uses.
  std::map<std::string, HostCallback> callbacks{};
  std::map<std::string, Event> events{};
  /// Which graph, of an exported file that holds several.
  std::string name{};
};

/// The reverse of `GraphDefinition::save` and `serialize`. No compiler is needed.
/// Using the result runs its code: take it only from those you trust.
GraphDefinition load_graph(const std::filesystem::path& path, const LoadOptions& options = {});
GraphDefinition deserialize_graph(std::string_view bytes, const LoadOptions& options = {});

/// All of an exported file's graphs, which share its memory. A file's only graph is "main".
std::map<std::string, GraphDefinition> load_graphs(const std::filesystem::path& path,
                                                   const LoadOptions& options = {});

/// The picture of a stored graph, as `GraphDefinition::to_dot` gives it. No driver is needed.
std::string graph_file_to_dot(const std::filesystem::path& path, const std::string& name = {});
std::string stored_graph_to_dot(std::string_view bytes);

}  // namespace cupola
