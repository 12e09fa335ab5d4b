#include "ptx/load/local_depot.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <string>

#include "ptx/limits.hpp"

namespace cupola::sim::ptx {
namespace {

// Every thread of a resident block pays for the gaps, so a function with many gets narrow ones.
constexpr size_t kMostWideGaps = 4;
constexpr uint32_t kWideGap = 256;
constexpr uint32_t kNarrowGap = 64;
constexpr uint32_t kMostGapBytes = 8 << 10;

// In a pattern, these stand for any register, for `%SP` or `%SPL`, and for a decimal number.
constexpr std::string_view kAnyName = "<name>";
constexpr std::string_view kDepotPointer = "<pointer>";
constexpr std::string_view kOffset = "<offset>";

bool is_depot_pointer(std::string_view name) { return name == "%SP" || name == "%SPL"; }

/// Takes the tokens of `pattern` if they come next, and returns its offset, or 0 if it has none.
std::optional<uint32_t> accept_all(Lexer& lexer, std::initializer_list<std::string_view> pattern) {
  if (!lexer.at(*pattern.begin())) return std::nullopt;
  Lexer ahead = lexer;
  uint32_t offset = 0;
  for (const std::string_view wanted : pattern) {
    const std::string_view text = ahead.take().text;
    bool matches = text == wanted;
    if (wanted == kAnyName) matches = text.starts_with('%') && !is_depot_pointer(text);
    if (wanted == kDepotPointer) matches = is_depot_pointer(text);
    if (wanted == kOffset) {
      std::from_chars(text.data(), text.data() + text.size(), offset);
      matches = text == std::to_string(offset);
    }
    if (!matches) return std::nullopt;
  }
  lexer = ahead;
  return offset;
}

}  // namespace

LocalDepot::LocalDepot(Lexer body) {
  if (!body.accept("{") || !body.accept(".local")) return;
  depot_ = parse_declarator(body, parse_element_type(body));
  if (!depot_.name.starts_with("__local_depot") || depot_.size > kMaxStackBytes) return;
  if (!find_variables(body)) return;
  gap_size_ = std::max(ends_.size() <= kMostWideGaps ? kWideGap : kNarrowGap, depot_.alignment);
  ends_.resize(std::min<size_t>(ends_.size(), kMostGapBytes / gap_size_));
}

bool LocalDepot::find_variables(Lexer& body) {
  std::set<uint32_t> ends;
  for (size_t depth = 1; depth > 0 && !body.at(Token::Kind::kEnd);) {
    if (const auto begin =
            accept_all(body, {"add", ".u64", kAnyName, ",", kDepotPointer, ",", kOffset, ";"})) {
      if (*begin >= depot_.size) return false;
      if (*begin != 0) ends.insert(*begin);
      continue;
    }
    if (accept_all(body, {"[", kDepotPointer, "+", kOffset, "]"}) ||
        accept_all(body, {"[", kDepotPointer, "]"}) ||
        accept_all(body, {".reg", ".b64", kDepotPointer, ";"}) ||
        accept_all(body, {"mov", ".u64", "%SPL", ",", depot_.name, ";"}) ||
        accept_all(body, {"mov", ".b64", "%SPL", ",", depot_.name, ";"}) ||
        accept_all(body, {"cvta", ".local", ".u64", "%SP", ",", "%SPL", ";"})) {
      continue;
    }
    const std::string_view token = body.take().text;
    if (is_depot_pointer(token) || token == depot_.name) return false;
    // Parameters and the callee's frame follow the last variable. Without a call, the stack ends.
    if (token == "call") ends.insert(depot_.size);
    depth = depth + (token == "{") - (token == "}");
  }
  ends_.assign(ends.begin(), ends.end());
  return true;
}

uint64_t LocalDepot::relocated(uint64_t offset) const {
  return offset + (std::ranges::upper_bound(ends_, offset) - ends_.begin()) * gap_size_;
}

std::vector<LocalGap> LocalDepot::gaps_in(const Declaration& variable) const {
  std::vector<LocalGap> gaps;
  if (variable.name.data() != depot_.name.data()) return gaps;
  for (const uint32_t end : ends_) {
    const auto next = static_cast<uint32_t>(relocated(end));
    gaps.push_back({gaps.empty() ? 0 : gaps.back().end, next - gap_size_, next});
  }
  return gaps;
}

void LocalDepot::relocate(Statement& statement) const {
  if (ends_.empty()) return;
  std::vector<Argument>& arguments = statement.arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!is_depot_pointer(arguments[i].name)) continue;
    if (arguments[i].kind == Argument::Kind::kAddress) {
      arguments[i].literal.bits = relocated(arguments[i].literal.bits);
    } else if (statement.opcode == "add" && i + 1 < arguments.size()) {
      arguments[i + 1].literal.bits = relocated(arguments[i + 1].literal.bits);
    }
  }
}

}  // namespace cupola::sim::ptx
