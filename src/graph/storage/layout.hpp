#pragma once

#include "core/bytes.hpp"
#include "graph/storage/model.hpp"

/// A model as bytes; docs/formats.md has the layout.
namespace cupola::detail {

/// Everything but the contents of memory, which follow it.
std::string write_layout(GraphModel& model);

/// The model points into what `reader` reads.
GraphModel read_layout(ByteReader& reader);
GraphModel read_layout_of_version_1(ByteReader& reader);

/// Reads a number of nodes, and holds the file's total to the limit.
std::size_t read_node_count(ByteReader& reader, std::size_t& total);

/// What is wrong with a model's shape, or null. The rest is checked as it is built.
const char* fault_in(const GraphModel& model);

}  // namespace cupola::detail
