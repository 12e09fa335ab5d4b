#include "machine/machine.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include <fmt/core.h>

namespace cupola::sim {
namespace {

constexpr uint64_t kMaxMemory = uint64_t{1} << 40;

std::optional<uint64_t> parse_size(std::string_view text) {
  if (text.ends_with("iB")) text.remove_suffix(2);
  int shift = 0;
  if (const size_t unit = std::string_view("KMGT").find(text.empty() ? ' ' : text.back());
      unit != std::string_view::npos) {
    shift = 10 * static_cast<int>(unit + 1);
    text.remove_suffix(1);
  }
  const auto count = parse_number(text, 1, kMaxMemory >> shift);
  return count ? std::optional(*count << shift) : std::nullopt;
}

const Release* find_release(std::string_view name) {
  const auto* found = std::ranges::find(kReleases, name, &Release::name);
  return found != kReleases.end() ? found : nullptr;
}

}  // namespace

const Release& release() {
  static const Release* const chosen = find_release(variable("CUPOLA_SIM_CUDA"));
  return chosen != nullptr ? *chosen : kReleases.back();
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<uint64_t> parse_number(std::string_view text, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least || value > most) return {};
  return value;
}

Machine read_machine() {
  Machine machine;
  if (const auto text = variable("CUPOLA_SIM_DEVICES"); !text.empty()) {
    const auto count = parse_number(text, 0, kMaxBoards);
    if (!count) {
      throw std::invalid_argument(fmt::format(
          "CUPOLA_SIM_DEVICES is '{}': expected a number from 0 to {}", text, kMaxBoards));
    }
    machine.boards = static_cast<int>(*count);
  }
  if (const auto text = variable("CUPOLA_SIM_MEMORY"); !text.empty()) {
    const auto size = parse_size(text);
    if (!size) {
      throw std::invalid_argument(fmt::format(
          "CUPOLA_SIM_MEMORY is '{}': expected a size up to 1T, such as 1048576, 512M or 8G",
          text));
    }
    machine.memory = *size;
  }
  if (const auto text = variable("CUPOLA_SIM_CUDA"); !text.empty() && !find_release(text)) {
    throw std::invalid_argument(fmt::format(
        "CUPOLA_SIM_CUDA is '{}': expected 12.4, 12.5, 12.6, 12.8, 12.9 or 13.0", text));
  }
  return machine;
}

std::array<uint8_t, 16> board_uuid(int board, int instance) {
  std::array<uint8_t, 16> uuid{0xc0, 0x90, 0x7a, 0x00, 0x51, 0x00, 0x40, 0x00, 0x80};
  uuid[14] = static_cast<uint8_t>(instance);
  uuid[15] = static_cast<uint8_t>(board);
  return uuid;
}

std::string board_uuid_text(int board, int instance) {
  const auto uuid = board_uuid(board, instance);
  std::string text = instance == 0 ? "GPU" : "MIG";
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid[i]);
  }
  return text;
}

}  // namespace cupola::sim
