#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/system/error.hpp>

namespace cupola::system {

/// From the best to the worst.
enum class Verdict {
  Healthy,
  Unknown,   ///< The caller may not open the GPU.
  Warning,   ///< It gives right answers, but is slower than it should be or may be wearing out.
  Critical,  ///< Give it no more work.
};

/// In lower case.
std::string_view name_of(Verdict verdict);

/// One thing that is wrong with a GPU.
struct Finding {
  /// A name that stays the same between releases, as in "row_remapping_failed".
  std::string check;
  Verdict verdict;
  std::string reason;
  /// What to do about it.
  std::string action;
};

struct Health {
  /// Empty where the GPU could not say.
  std::optional<int> index;
  std::optional<std::string> uuid;
  /// The verdict of the worst finding.
  Verdict verdict = Verdict::Healthy;
  /// The worst first.
  std::vector<Finding> findings;
  /// Why the GPU could not be read at all, which is also among the findings.
  std::optional<NvmlError> error;
};

/// What an Xid, the driver's number for a kind of GPU error, says of the GPU.
struct XidInfo {
  /// `Healthy` if the fault is normally a program's own.
  Verdict verdict;
  std::string_view meaning;
  std::string_view action;
};

/// An Xid that this library does not know is a warning.
XidInfo describe_xid(std::uint64_t xid);

}  // namespace cupola::system
