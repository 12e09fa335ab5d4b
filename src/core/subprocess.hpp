#pragma once

#include <fcntl.h>

#include <filesystem>
#include <string>
#include <vector>

#include "core/descriptor.hpp"

namespace cupola::detail {

/// A new private folder, which is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

struct ProgramResult {
  bool succeeded;
  /// Standard output and standard error together.
  std::string output;
};

/// Runs a program to its end, with no shell and no input. `settings`, each "NAME=VALUE", replace
/// those of this process's environment. Throws `FileError` if it cannot be started.
ProgramResult run_program(const std::vector<std::string>& command,
                          const std::vector<std::string>& settings);

/// Starts a program that talks through `socket` alone, which it finds as the descriptor `as`. It
/// gets a session of its own, so that a terminal's signals go to the caller only.
pid_t start_service(const std::vector<std::string>& command,
                    const std::vector<std::string>& settings, int socket, int as);

}  // namespace cupola::detail
