#include "driver/core/settings.hpp"

#include <stdexcept>
#include <string_view>

#include "driver/core/call.hpp"
#include "driver/core/entry_points.hpp"
#include "machine/machine.hpp"

namespace cupola::sim {
namespace {

constexpr int kLastResult = CUDA_ERROR_UNKNOWN;

std::optional<CUresult> parse_error_code(std::string_view text) {
  const auto number = parse_number(text, 1, kLastResult);
  for (int code = 1; code <= kLastResult; ++code) {
    const char* name = result_name(code);
    if (name != nullptr && (number == code || text == name)) return static_cast<CUresult>(code);
  }
  return {};
}

Failure parse_failure(std::string_view text) {
  const size_t first = text.find(':');
  const size_t last = text.rfind(':');
  require(first != last,
          "CUPOLA_SIM_FAIL is '{}': expected FUNCTION:N:CODE, such as cuMemAlloc:3:2", text);
  const auto function = text.substr(0, first);
  const auto nth = parse_number(text.substr(first + 1, last - first - 1), 1, UINT32_MAX);
  const auto code = parse_error_code(text.substr(last + 1));
  require(function == "*" || has_entry_point(function),
          "CUPOLA_SIM_FAIL is '{}': '{}' is not the plain name of a simulated function", text,
          function);
  require(nth.has_value(), "CUPOLA_SIM_FAIL is '{}': N must be 1 or more", text);
  require(code.has_value(),
          "CUPOLA_SIM_FAIL is '{}': CODE must be an error, such as 2 or CUDA_ERROR_OUT_OF_MEMORY",
          text);
  return {std::string(function), static_cast<unsigned>(*nth), *code};
}

void read_switch(const char* name, bool& value) {
  const auto text = variable(name);
  require(text.empty() || text == "0" || text == "1", "{} is '{}': expected 0 or 1", name, text);
  if (!text.empty()) value = text == "1";
}

}  // namespace

void require_release(int cuda, std::string_view what) {
  require(release().cuda >= cuda, "a driver for CUDA {} does not know {}", release().name, what);
}

void load_settings() {
  Settings loaded;
  try {
    const Machine machine = read_machine();
    loaded.devices = machine.boards;
    loaded.memory = machine.memory;
  } catch (const std::invalid_argument& error) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{}", error.what());
  }
  read_switch("CUPOLA_SIM_LAZY", loaded.lazy);
  read_switch("CUPOLA_SIM_CHECKS", loaded.checks);
  read_switch("CUPOLA_SIM_POOLS", loaded.has_pools);
  read_switch("CUPOLA_SIM_PAGEABLE", loaded.reads_pageable);
  loaded.has_imex = variable("CUPOLA_SIM_IMEX") == "1";
  if (const auto text = variable("CUPOLA_SIM_FAIL"); !text.empty()) {
    loaded.failure = parse_failure(text);
  }
  if (const auto text = variable("CUPOLA_SIM_CHECKPOINT_MS"); !text.empty()) {
    const auto time = parse_number(text, 0, UINT32_MAX);
    require(time.has_value(), "CUPOLA_SIM_CHECKPOINT_MS is '{}': expected milliseconds", text);
    loaded.checkpoint_time = std::chrono::milliseconds(*time);
  }
  immortal<Settings>() = loaded;
}

const Settings& settings() { return immortal<Settings>(); }

}  // namespace cupola::sim
