#pragma once

#include <optional>

#include <cupola/checkpoint/job.hpp>

#include "checkpoint/held_process.hpp"

namespace cupola::detail {

/// What a suspended process will need back, kept in a file so that it outlives the caller.
///
/// The files lie in CUPOLA_STATE_DIR, by default /tmp/cupola-UID, and are named by pid and start
/// time. Each has a line "UUID BYTES" for each GPU. A second copy in /dev/shm/cupola-UID outlasts a
/// cleaning of /tmp.
class FootprintRecord {
 public:
  /// Claims the process until it is destroyed. Throws `StateError` if another caller has.
  explicit FootprintRecord(const ProcessFacts& process);

  void write(const checkpoint::Footprint& footprint) const;
  /// Empty if there is no record, or a damaged one.
  static checkpoint::Footprint read(const ProcessFacts& process);
  /// Removes the records of processes that have exited.
  static void sweep();

 private:
  Descriptor file_;
  std::string name_;
};

}  // namespace cupola::detail
