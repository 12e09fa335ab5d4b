#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// What PTX, a cubin or a fatbin says of its symbols. Each answer is empty for other code.
namespace cupola::detail {

struct ByteRange {
  std::size_t offset;
  std::size_t size;
};

struct CodeVariable {
  std::string symbol;
  /// Where its initializer has the address of a function or a variable, in ascending order.
  std::vector<ByteRange> addresses;
};

/// The `__device__` and `__constant__` variables, without the compiler's own strings and tables.
std::optional<std::vector<CodeVariable>> variables_in(std::string_view code);

/// Whether a kernel is declared with `__block_size__`, so that its grid counts clusters.
std::optional<bool> has_grid_of_clusters(std::string_view code, const std::string& symbol);

}  // namespace cupola::detail
