#include "ptx/load/source_lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace cupola::sim::ptx {
namespace {

std::string with_caller(const std::string& inner, const std::string& outer) {
  return outer.empty() || outer == inner ? inner : inner + ", inlined at " + outer;
}

std::string find_in_ptx(std::string_view text, int ptx_line) {
  using Position = std::array<int, 3>;  // File, line and column.
  std::map<int, std::string> files;
  std::map<Position, Position> callers;
  Position own{};
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), whole.size() + 1));
    const std::string_view rest =
        whole.substr(std::min(whole.size(), whole.find_first_not_of(" \t")));
    if (rest.starts_with(".file")) {
      const size_t name = rest.find('"') + 1;
      files[std::atoi(std::string{rest.substr(5, 12)}.c_str())] =
          rest.substr(name, rest.find('"', name) - name);
    }
    if (number > ptx_line || !rest.starts_with(".loc") || rest.starts_with(".local")) continue;
    const auto position_after = [&](size_t start) {
      const std::string numbers{rest.substr(start, 40)};
      char* next = const_cast<char*>(numbers.c_str());
      Position position{};
      for (int& part : position) part = static_cast<int>(std::strtol(next, &next, 10));
      return position;
    };
    if (position_after(4)[1] != 0) own = position_after(4);
    const size_t caller = rest.find("inlined_at");
    callers[position_after(4)] = caller == rest.npos ? Position{} : position_after(caller + 10);
  }
  Position outer = own;
  for (size_t step = 0; step < callers.size() && callers[outer][1] != 0 && step < 64; ++step)
    outer = callers[outer];
  const auto place = [&](Position position) {
    return fmt::format("{}:{}", files[position[0]], position[1]);
  };
  return own[1] == 0 ? "" : with_caller(place(own), place(outer));
}

struct LineRow {
  std::string_view function;
  uint64_t address = 0;
  int64_t line = 1;
  std::string_view file;
  size_t caller = 0;  ///< The row that it was inlined at, plus one.
};

/// Runs DWARF's line number programs. Past the end of a damaged table it reads zeros.
class LineProgram {
 public:
  explicit LineProgram(const SourceLines::Table& table) : table_(table), bytes_(table.bytes) {}

  std::vector<LineRow> run() && {
    while (at_ < bytes_.size()) run_unit();
    return std::move(rows_);
  }

 private:
  uint64_t fixed(size_t size) {
    uint64_t value = 0;
    if (at_ + size <= bytes_.size()) std::memcpy(&value, &bytes_[at_], size);
    at_ += size;
    return value;
  }

  uint64_t leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const uint64_t byte = fixed(1);
      value |= (byte & 0x7F) << shift;
      if ((byte & 0x80) != 0) continue;
      return is_signed && (byte & 0x40) != 0 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
    return value;
  }

  std::string_view text() {
    const std::string_view rest = bytes_.substr(std::min(at_, bytes_.size()));
    const std::string_view found = rest.substr(0, rest.find('\0'));
    at_ += found.size() + 1;
    return found;
  }

  void run_unit() {
    const size_t length = fixed(4);
    const size_t end = std::min(at_ + length, bytes_.size());
    fixed(2);
    const size_t header_length = fixed(4);
    const size_t code = at_ + header_length;
    const uint64_t step = fixed(1);
    fixed(1);
    const auto line_base = static_cast<int8_t>(fixed(1));
    const uint64_t line_range = std::max<uint64_t>(fixed(1), 1);
    const uint64_t first_special = std::max<uint64_t>(fixed(1), 1);
    at_ += first_special - 1;
    while (!text().empty()) continue;  // Folders.
    files_.assign(1, {});
    for (std::string_view name; !(name = text()).empty(); leb128(), leb128(), leb128())
      files_.push_back(name);

    start_sequence();
    for (at_ = code; at_ < end;) {
      const uint64_t opcode = fixed(1);
      if (opcode >= first_special) {
        row_.address += (opcode - first_special) / line_range * step;
        advance_line(line_base + (opcode - first_special) % line_range);
        rows_.push_back(row_);
      } else if (opcode == 8) {
        row_.address += (255 - first_special) / line_range * step;
      } else {
        run_opcode(opcode, step);
      }
    }
    at_ = std::max(end, at_);
  }

  void advance_line(uint64_t by) { row_.line = static_cast<int64_t>(row_.line + by); }
  std::string_view file(uint64_t index) const { return index < files_.size() ? files_[index] : ""; }

  void start_sequence() {
    row_ = {.file = file(1)};
    sequence_ = rows_.size();
  }

  void run_opcode(uint64_t opcode, uint64_t step) {
    switch (opcode) {
      case 0: return run_extended_opcode();
      case 1: return rows_.push_back(row_);
      case 2: row_.address += leb128() * step; break;
      case 3: return advance_line(leb128(true));
      case 4: row_.file = file(leb128()); break;
      case 5: leb128(); break;
      case 9: row_.address += fixed(2); break;
      default: break;
    }
  }

  void run_extended_opcode() {
    constexpr uint64_t kEndSequence = 1, kSetAddress = 2, kSetCaller = 0x90;
    const size_t length = std::min<uint64_t>(leb128(), bytes_.size());
    const size_t end = at_ + length;
    const uint64_t opcode = fixed(1);
    if (opcode == kEndSequence) start_sequence();
    if (opcode == kSetAddress) {
      if (const auto named = table_.functions.find(at_); named != table_.functions.end())
        row_.function = named->second;
      row_.address = fixed(8);
    }
    if (opcode == kSetCaller) {
      const uint64_t caller = leb128();
      row_.caller = caller != 0 && caller <= rows_.size() - sequence_ ? sequence_ + caller : 0;
    }
    at_ = std::max(end, at_);
  }

  const SourceLines::Table& table_;
  std::string_view bytes_;
  size_t at_ = 0;
  std::vector<std::string_view> files_;
  LineRow row_;
  size_t sequence_ = 0;
  std::vector<LineRow> rows_;
};

}  // namespace

std::string SourceLines::find(std::string_view function, int ptx_line) const {
  if (!to_ptx || !to_source) return find_in_ptx(ptx, ptx_line);
  // A device function may have been merged into a kernel, under whose name its rows then stand.
  const std::vector<LineRow> machine = LineProgram{*to_ptx}.run();
  const LineRow* code = nullptr;
  for (const LineRow& row : machine) {
    const bool is_better =
        code == nullptr || (row.function == function && code->function != function);
    if (row.line == ptx_line && is_better) code = &row;
  }
  if (code == nullptr) return {};

  const std::vector<LineRow> source = LineProgram{*to_source}.run();
  const LineRow* own = nullptr;
  for (const LineRow& row : source) {
    if (row.function == code->function && row.address <= code->address) own = &row;
  }
  if (own == nullptr) return {};
  const LineRow* outer = own;
  while (outer->caller != 0) outer = &source[outer->caller - 1];
  const auto place = [](const LineRow& row) { return fmt::format("{}:{}", row.file, row.line); };
  return with_caller(place(*own), place(*outer));
}

}  // namespace cupola::sim::ptx
