#pragma once

#include "code/workers/nvrtc_job.hpp"

/// Making and using precompiled headers.
namespace cupola::detail {

/// Address space for NVRTC's heap, within what every 64-bit kernel offers and far from all that it
/// places by itself. The size is one that nothing else asks for.
constexpr std::uintptr_t kHeaderHeapAddress = std::uintptr_t{1} << 37;
constexpr std::size_t kHeaderHeapSize = std::size_t{1021} << 20;

/// In a worker. Makers take turns; one that does not wait gives up if another is at work.
NvrtcResult make_header_file(NvrtcJob job, const HeaderDestination& destination, bool waits);

/// Runs a job: with a precompiled header where it can have one, and in a worker within a batch.
NvrtcResult run_job(const Compilation& compilation, const HeaderScan& scan, const NvrtcJob& job);

}  // namespace cupola::detail
