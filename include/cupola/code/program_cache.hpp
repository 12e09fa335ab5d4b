#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <cupola/code/object_code.hpp>

namespace cupola {

/// Compiled code by key. Subclass it to keep code elsewhere; many threads will call it at once.
///
/// A cache never fails a compile: what it throws there counts as a miss, or as a skipped write.
class ProgramCache {
 public:
  ProgramCache() = default;
  ProgramCache(const ProgramCache&) = delete;
  ProgramCache& operator=(const ProgramCache&) = delete;
  virtual ~ProgramCache();

  /// Counts as a use of the entry.
  virtual std::optional<std::string> read(std::string_view key) = 0;
  virtual void write(std::string_view key, std::string_view value) = 0;
  /// Returns whether there was such an entry.
  virtual bool erase(std::string_view key) = 0;
  virtual void clear() = 0;
  /// The number of entries.
  virtual std::size_t size() = 0;

  /// Stores code with its signatures and symbol mapping, as a compile does.
  virtual void store(std::string_view key, const ObjectCode& code);
  /// What `store` stored, if it is there and whole.
  virtual std::optional<ObjectCode> find(std::string_view key);
  /// What `write` was given, or the bare cubin, PTX or LTO-IR of what `store` was.
  std::optional<std::string> find_bytes(std::string_view key);
};

struct ProgramCacheOptions {
  /// Past this, the entries used longest ago are dropped.
  std::optional<std::size_t> max_size_bytes{};
};

class InMemoryProgramCache : public ProgramCache {
 public:
  explicit InMemoryProgramCache(ProgramCacheOptions options = {});
  ~InMemoryProgramCache() override;

  std::optional<std::string> read(std::string_view key) override;
  void write(std::string_view key, std::string_view value) override;
  bool erase(std::string_view key) override;
  void clear() override;
  std::size_t size() override;

 private:
  struct Entries;
  std::unique_ptr<Entries> entries_;
};

/// A folder of checksummed files, which many processes may share.
class FileStreamProgramCache : public ProgramCache {
 public:
  /// The folder is made by the first write.
  explicit FileStreamProgramCache(const std::filesystem::path& folder = default_folder(),
                                  ProgramCacheOptions options = {});

  /// `CUPOLA_CACHE_DIR`, else `cupola/programs` under `XDG_CACHE_HOME` or `~/.cache`.
  static std::filesystem::path default_folder();

  const std::filesystem::path& folder() const noexcept { return folder_; }
  std::optional<std::size_t> max_size_bytes() const noexcept { return limit_; }
  /// The total size of its entries and precompiled headers, which is what the limit applies to.
  std::size_t size_bytes() const;

  std::optional<std::string> read(std::string_view key) override;
  void write(std::string_view key, std::string_view value) override;
  bool erase(std::string_view key) override;
  /// Removes entries and precompiled headers; other files in the folder stay.
  void clear() override;
  std::size_t size() override;

 private:
  std::string path_of(std::string_view key) const;

  std::filesystem::path folder_;
  std::optional<std::size_t> limit_;
};

/// The cache of modules and of the command line: up to 1 GiB in the default folder. Null if there
/// is no such folder.
std::shared_ptr<FileStreamProgramCache> default_cache();

}  // namespace cupola
