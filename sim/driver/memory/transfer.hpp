// Copies and fills. Their ranges are checked when they are made, and again when they run.
#pragma once

#include <cstddef>
#include <vector>

#include "driver/execution/action.hpp"
#include "driver/memory/storage.hpp"

namespace cupola::sim {

enum class Memory { kDevice, kPinned, kPageable };

/// The bytes from the first to the last that an operation touches.
struct Range {
  uint64_t address = 0;
  uint64_t size = 0;
  Memory memory = Memory::kDevice;
  bool is_pooled = false;

  /// Refuses a range that is not wholly inside one allocation, or inside pageable memory if that
  /// is allowed. `role` names it in the message.
  static Range checked(const char* role, uint64_t address, uint64_t size, bool allow_pageable);

  /// Its first byte, for work that is running. Takes the driver's lock, and faults if the memory
  /// has been freed meanwhile.
  Storage acquire(const char* role, bool will_write) const;
};

/// The size of `rows` rows of `width` bytes that lie `pitch` apart; refuses an overflow.
uint64_t span_of(uint64_t width, uint64_t rows, uint64_t pitch);

class Copy final : public Action {
 public:
  Copy(const CUDA_MEMCPY3D& params, ContextPtr owner);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEMCPY; }
  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override;
  std::string summary() const override;

  /// Reads the source now, so that the caller may reuse it.
  void stage_source();

  CUDA_MEMCPY3D params;
  Range source;
  Range destination;

 private:
  CUDA_MEMCPY3D resolved_;  ///< `params`, with addresses for its arrays.
  std::vector<std::byte> staged_;
};

class Fill final : public Action {
 public:
  Fill(const CUDA_MEMSET_NODE_PARAMS& params, ContextPtr owner);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEMSET; }
  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override;
  std::string summary() const override;

  CUDA_MEMSET_NODE_PARAMS params;
  Range destination;
};

}  // namespace cupola::sim
