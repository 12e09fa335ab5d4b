#pragma once

#include <cstdint>
#include <vector>

#include "ptx/load/declaration.hpp"
#include "ptx/load/lexer.hpp"
#include "ptx/load/statement.hpp"

namespace cupola::sim::ptx {

/// Moves a function's local variables apart, so that an overrun lands in a gap.
///
/// The compiler merges them into one `__local_depot`, whose address it keeps in `%SP` and `%SPL`.
/// It takes a variable's address as `add.u64 d, %SP, offset`, and adds a member's or an element's
/// offset in a later instruction, so those offsets are where variables begin. A function that uses
/// the depot in any way that the compiler does not is left as it is.
class LocalDepot {
 public:
  /// Reads ahead through the body of a function, from its opening brace.
  explicit LocalDepot(Lexer body);

  /// The gaps that `variable` gets, by their offsets in it; none unless it is the depot.
  std::vector<LocalGap> gaps_in(const Declaration& variable) const;
  /// Moves the statement's offsets into the depot past the gaps before them.
  void relocate(Statement& statement) const;

 private:
  /// Fills `ends_`, or returns false if the depot is used in an unknown way.
  bool find_variables(Lexer& body);
  uint64_t relocated(uint64_t offset) const;

  Declaration depot_;
  uint32_t gap_size_ = 0;
  std::vector<uint32_t> ends_;  ///< The offsets at which gaps go in, in order.
};

}  // namespace cupola::sim::ptx
