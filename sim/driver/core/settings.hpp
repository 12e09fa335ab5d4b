#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "driver/core/failure.hpp"
#include "machine/machine.hpp"

namespace cupola::sim {

struct Settings {
  int devices = 0;                              ///< CUPOLA_SIM_DEVICES
  uint64_t memory = 0;                          ///< CUPOLA_SIM_MEMORY, for each device
  bool lazy = false;                            ///< CUPOLA_SIM_LAZY
  bool checks = true;                           ///< CUPOLA_SIM_CHECKS
  bool has_imex = false;                        ///< CUPOLA_SIM_IMEX
  bool has_pools = true;                        ///< CUPOLA_SIM_POOLS
  bool reads_pageable = false;                  ///< CUPOLA_SIM_PAGEABLE
  std::optional<Failure> failure;               ///< CUPOLA_SIM_FAIL
  std::chrono::milliseconds checkpoint_time{};  ///< CUPOLA_SIM_CHECKPOINT_MS
};

/// Reads the environment. Refuses a bad value, saying what would be good.
void load_settings();
const Settings& settings();

/// Refuses as an unknown value what came with a later CUDA than the simulated one.
void require_release(int cuda, std::string_view what);

}  // namespace cupola::sim
