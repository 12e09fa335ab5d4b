#pragma once

#include <cupola/tuning/tune.hpp>

namespace cupola::detail {

/// The memory among a tuning's arguments: what it held at the start, and what it should hold after
/// a run. Copies and comparisons stay on the device.
class TrialMemory {
 public:
  TrialMemory(Arguments arguments, Stream stream, const TuneOptions& options);

  /// Throws if a kernel could write through an address whose extent is unknown.
  void require_restorable(const Signature& signature) const;
  bool can_be_written(const Signature& signature) const;
  /// With a signature, only what that kernel can write.
  void restore(const Stream& stream, const Signature* signature = nullptr) const;

  bool has_expectation() const { return has_expectation_; }
  void expect_present_contents();
  /// Empty if the contents are the expected ones.
  std::string find_difference(const Signature& signature) const;

 private:
  struct Region {
    std::size_t position;
    Buffer live;
    /// A real floating-point type, or `Unknown` for what must agree to the bit.
    DType compared_as;
    std::size_t item_size;
    Buffer initial;
    std::optional<Buffer> expected{};
    double rtol = 0;
    double atol = 0;
  };

  Buffer copy_of(const Buffer& buffer) const;
  /// Runs one of the checking kernels over a region, and returns the word that it leaves.
  std::uint64_t reduce(const char* kernel, const Region& region, std::uint64_t start) const;

  Arguments arguments_;
  Stream stream_;
  const TuneOptions& options_;
  std::vector<Region> regions_;
  Buffer word_;
  Module checks_;
  bool has_expectation_ = false;
};

}  // namespace cupola::detail
