#pragma once

#include <memory>

#include "driver/core/registry.hpp"

namespace cupola::sim {

/// Whoever holds one keeps a user object alive. The last to go has its destructor run.
using UserReference = std::shared_ptr<const void>;

struct UserObject {
  static constexpr const char* kKind = "user object";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_VALUE;

  CUuserObject handle = nullptr;
  CUhostFn destroy = nullptr;
  void* data = nullptr;

  std::weak_ptr<const void> life;
  uint64_t program_count = 0;  ///< The references that no graph holds.
  UserReference program_reference;
};

}  // namespace cupola::sim
