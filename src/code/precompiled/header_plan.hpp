#pragma once

#include "code/workers/nvrtc_job.hpp"

namespace cupola::detail {

/// A compile, split into the heavy run of headers that it begins with and the rest.
///
/// NVRTC does not notice that a header inside a precompiled one has changed. So the file is named
/// by all that went into it, as a cache entry is, and is never asked to notice anything.
struct HeaderPlan {
  /// Empty if the source begins with nothing heavy, or its headers cannot all be accounted for.
  static std::optional<HeaderPlan> of(const Compilation& compilation, const HeaderScan& scan,
                                      const NvrtcJob& job);

  HeaderDestination destination;
  NvrtcJob making;
  /// Gives the same code as the original job.
  NvrtcJob using_it;
};

}  // namespace cupola::detail
