#pragma once

#include <cstddef>
#include <functional>

#include <cupola/graph/builder.hpp>

/// For a garbage collector, such as Python's, that must see cycles through a graph's callbacks.
namespace cupola {

/// The handle owns one part in `sharers` of the callback. The parts add up to the whole only if
/// nothing but the visited handles holds it.
using CallbackVisitor = std::function<void(const HostCallback& callback, std::size_t sharers)>;

/// These never wait, and call no driver.
void visit_callbacks(const GraphDefinition& definition, const CallbackVisitor& visit);
void visit_callbacks(const GraphNode& node, const CallbackVisitor& visit);
void visit_callbacks(const GraphBuilder& builder, const CallbackVisitor& visit);
void visit_callbacks(const Graph& graph, const CallbackVisitor& visit);

/// Holds a reference to `graph` until its launches have ended, so that they count as a sharer.
void hold_during_launches(const Graph& graph);

}  // namespace cupola
