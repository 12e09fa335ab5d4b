#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace cupola {

/// The whole of a file or pipe. One longer than `limit` bytes is refused with `FormatError`.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// New contents for a file, which replace the old in one step or not at all.
///
/// Stage several and then commit them, and a failure to write any leaves all as they were.
/// A symbolic link is followed, and an existing file keeps its permissions.
class StagedFile {
 public:
  explicit StagedFile(const std::filesystem::path& path);
  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  void append(std::string_view bytes);
  /// Replaces the first bytes that were appended, which a pipe cannot.
  void rewrite_start(std::string_view bytes);
  bool can_rewrite() const { return !temporary_.empty(); }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty for a device or a pipe, which is written directly.
  int descriptor_ = -1;
};

/// Stages and commits.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace cupola
