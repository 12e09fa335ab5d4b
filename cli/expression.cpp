#include "expression.hpp"

#include <charconv>

#include <fmt/core.h>

namespace cupola::cli {
namespace {

using Integer = std::int64_t;

struct Operator {
  std::string_view symbol;
  int precedence;
  /// Wide enough that no product of two operands overflows.
  __int128_t (*apply)(__int128_t, __int128_t);
};

#define OPERATOR(symbol, precedence)                                                         \
  Operator {                                                                                 \
    #symbol, precedence, [](__int128_t a, __int128_t b) -> __int128_t { return a symbol b; } \
  }
// Each comes before those that it starts with.
constexpr Operator kOperators[] = {
    OPERATOR(||, 1), OPERATOR(&&, 2), OPERATOR(==, 3), OPERATOR(!=, 3), OPERATOR(<=, 4),
    OPERATOR(>=, 4), OPERATOR(<, 4),  OPERATOR(>, 4),  OPERATOR(+, 5),  OPERATOR(-, 5),
    OPERATOR(*, 6),  OPERATOR(/, 6),  OPERATOR(%, 6)};
#undef OPERATOR

class Evaluator {
 public:
  Evaluator(std::string_view text, const Variant& variant)
      : text_(text), rest_(text), variant_(variant) {
    if (text.size() > 1000) refuse("is longer than 1000 characters");
  }

  std::vector<Integer> whole() {
    std::vector<Integer> values{expression(1)};
    while (take(",")) values.push_back(expression(1));
    if (!rest_.empty()) refuse(fmt::format("cannot be read from '{}' on", rest_));
    return values;
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw ValueError(fmt::format("'{}' {}", text_, cause));
  }

  bool take(std::string_view symbol) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  Integer up_to(std::string_view end) {
    const Integer value = expression(1);
    if (!take(end)) refuse(fmt::format("lacks a '{}'", end));
    return value;
  }

  Integer checked(__int128_t value) const {
    if (value != static_cast<Integer>(value)) refuse("is too large");
    return static_cast<Integer>(value);
  }

  Integer divisor(Integer value) const {
    if (value == 0) refuse("divides by zero for " + variant_.describe());
    return value;
  }

  Integer operand() {
    if (take("(")) return up_to(")");
    if (take("!")) return operand() == 0;
    if (take("-")) return checked(-__int128_t{operand()});
    if (take("cdiv(")) {
      const __int128_t dividend = up_to(",");
      const Integer by = divisor(up_to(")"));
      return checked((dividend + by - 1) / by);
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" (),|&=!<>+-*/%"));
    if (word.empty()) refuse("lacks a number or a name");
    rest_.remove_prefix(word.size());
    Integer number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    return error == std::errc{} && end == word.end() ? number : variant_[word];
  }

  Integer expression(int least_precedence) {
    Integer value = operand();
    for (const Operator* each = kOperators; each != std::end(kOperators);) {
      if (each->precedence < least_precedence || !take(each->symbol)) {
        ++each;
        continue;
      }
      const Integer other = expression(each->precedence + 1);
      value = checked(
          each->apply(value, each->symbol == "/" || each->symbol == "%" ? divisor(other) : other));
      each = kOperators;
    }
    return value;
  }

  std::string_view text_;
  std::string_view rest_;
  const Variant& variant_;
};

}  // namespace

std::vector<std::int64_t> evaluate(std::string_view text, const Variant& variant) {
  return Evaluator{text, variant}.whole();
}

}  // namespace cupola::cli
