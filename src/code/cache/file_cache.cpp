// Readers take no lock: an entry appears by a rename, and is checked when it is read. Writers take
// turns on a ledger file, which holds an upper bound of the entries' total size.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <thread>

#include <cupola/code/program_cache.hpp>

#include "code/cache/cache_folder.hpp"
#include "code/code_state.hpp"
#include "core/container.hpp"
#include "core/hash.hpp"
#include "core/process.hpp"

namespace cupola {
namespace {

namespace fs = std::filesystem;
using detail::Descriptor;

constexpr detail::ContainerFormat kEntryFormat{"CACH", "cache entry", 1, 2 * detail::kLargestCode};
constexpr std::string_view kEntrySuffix = ".cupola-entry";

struct EntryFile {
  std::pair<time_t, long> last_use;
  std::size_t size;
  fs::path path;
  bool is_header;
};

std::vector<EntryFile> list_entries(const fs::path& folder) {
  std::vector<EntryFile> entries;
  std::error_code absent;
  for (const auto& file : fs::directory_iterator{folder, absent}) {
    struct stat status{};
    const bool is_header = file.path().native().ends_with(detail::kHeaderSuffix);
    if ((is_header || file.path().native().ends_with(kEntrySuffix)) &&
        ::stat(file.path().c_str(), &status) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<std::size_t>(status.st_size),
                         file.path(),
                         is_header});
    }
  }
  return entries;
}

std::size_t total_size(const std::vector<EntryFile>& entries) {
  std::size_t total = 0;
  for (const EntryFile& entry : entries) total += entry.size;
  return total;
}

/// A file's date is its last use. The kernel's own stamps are too coarse to order uses by.
void mark_used(const Descriptor& file) {
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  std::timespec_get(&times[1], TIME_UTC);
  // Only its owner may give a file a chosen date.
  if (::futimens(file.number(), times) != 0 && errno == EPERM) ::futimens(file.number(), nullptr);
}

/// Removes entries, used longest ago first, until at most `room` bytes remain. Returns how many do.
std::size_t evict(std::vector<EntryFile> entries, std::size_t room) {
  std::size_t total = total_size(entries);
  if (total <= room) return total;
  std::ranges::sort(entries, {}, &EntryFile::last_use);
  // A full cache would otherwise list the whole folder for every write.
  const std::size_t at_least = entries.size() / 16;
  for (std::size_t i = 0; i < entries.size() && (total > room || i < at_least); ++i) {
    if (::unlink(entries[i].path.c_str()) == 0 || errno == ENOENT) total -= entries[i].size;
  }
  return total;
}

class Ledger {
 public:
  explicit Ledger(const fs::path& folder)
      : file_(Descriptor::open(folder / "cupola-ledger", O_RDWR | O_CREAT)) {
    // A writer that has been stopped, as by a debugger, must not hold up everyone's compiles.
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 2s;
    while (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
        detail::fail_with_errno("lock", folder.native());
      }
      std::this_thread::sleep_for(200us);
    }
  }
  Ledger(const Ledger&) = delete;
  // Closing is not enough if the process has forked meanwhile.
  ~Ledger() { ::flock(file_.number(), LOCK_UN); }

  std::optional<std::size_t> total() const {
    std::size_t record[2] = {};
    const bool is_whole = ::pread(file_.number(), record, sizeof record, 0) == sizeof record;
    return is_whole && record[0] == ~record[1] ? std::optional{record[0]} : std::nullopt;
  }

  void set_total(std::size_t total) const {
    const std::size_t record[2] = {total, ~total};
    if (::pwrite(file_.number(), record, sizeof record, 0) != sizeof record) {
      detail::fail_with_errno("write", "the cache's ledger");
    }
  }

 private:
  Descriptor file_;
};

}  // namespace

void detail::make_cache_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT) return;
  make_cache_folder(folder.parent_path());
  ::mkdir(folder.c_str(), S_IRWXU);
}

void detail::admit_header(const fs::path& incoming, const fs::path& file, std::size_t limit) {
  // Headers push each other out, so that a few large ones cannot empty the cache of its code.
  const std::size_t share = limit / 4 * 3;
  if (fs::file_size(incoming) > share) fs::resize_file(incoming, 0);
  const std::size_t size = fs::file_size(incoming);
  const Ledger ledger{file.parent_path()};
  std::vector<EntryFile> headers = list_entries(file.parent_path());
  std::erase_if(headers, [](const EntryFile& each) { return !each.is_header; });
  evict(std::move(headers), share - size);
  ledger.set_total(evict(list_entries(file.parent_path()), limit - size) + size);
  fs::rename(incoming, file);
}

FileStreamProgramCache::FileStreamProgramCache(const fs::path& folder, ProgramCacheOptions options)
    : limit_(options.max_size_bytes) {
  if (limit_ == 0) throw ValueError("max_size_bytes must be positive");
  if (folder.empty()) throw ValueError("the cache's path is empty");
  folder_ = fs::absolute(folder);
}

fs::path FileStreamProgramCache::default_folder() {
  if (const auto chosen = detail::setting("CUPOLA_CACHE_DIR")) return *chosen;
  const fs::path xdg = detail::setting("XDG_CACHE_HOME").value_or("");
  if (xdg.is_absolute()) return xdg / "cupola/programs";
  if (const auto home = detail::setting("HOME")) return fs::path{*home} / ".cache/cupola/programs";
  throw UnavailableError("there is no cache folder: set CUPOLA_CACHE_DIR, XDG_CACHE_HOME or HOME");
}

std::string FileStreamProgramCache::path_of(std::string_view key) const {
  return (folder_.native() + '/' + detail::to_hex(detail::digest_of(key))).append(kEntrySuffix);
}

std::optional<std::string> FileStreamProgramCache::read(std::string_view key) {
  const std::string path = path_of(key);
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path};
  if (!file) return std::nullopt;
  try {
    const std::string bytes = read_container(kEntryFormat, file, path);
    detail::ByteReader reader = open_container(kEntryFormat, bytes, path);
    if (reader.get_text() != key) return std::nullopt;
    mark_used(file);
    return std::string{reader.get_text()};
  } catch (const Error&) {
    return std::nullopt;  // The write that follows a miss replaces it.
  }
}

void FileStreamProgramCache::write(std::string_view key, std::string_view value) {
  detail::ByteWriter writer = detail::begin_container(key.size() + value.size() + 16);
  writer.put_text(key);
  writer.put_text(value);
  const std::string bytes = seal_container(kEntryFormat, std::move(writer));
  const std::string path = path_of(key);
  const std::size_t limit = limit_.value_or(SIZE_MAX);

  detail::make_cache_folder(folder_);
  const Ledger ledger{folder_};
  std::optional<std::size_t> total = ledger.total();
  if (!total || bytes.size() > limit || *total > limit - bytes.size()) {
    ::unlink(path.c_str());
    if (bytes.size() > limit) return;
    total = evict(list_entries(folder_), limit - bytes.size());
  }
  // Counted first, so that a writer killed from here on leaves the ledger too high, never too low.
  ledger.set_total(*total + bytes.size());

  // One name serves, since writers take turns, and what a killed one left is reused by the next.
  const std::string temporary = folder_ / "cupola-incoming";
  ::unlink(temporary.c_str());
  const auto file = Descriptor::open(temporary, O_WRONLY | O_CREAT | O_EXCL);
  try {
    detail::write_all(file.number(), bytes, temporary);
    mark_used(file);
    if (::rename(temporary.c_str(), path.c_str()) != 0) detail::fail_with_errno("write", path);
  } catch (const FileError&) {
    ::unlink(temporary.c_str());
    throw;
  }
}

bool FileStreamProgramCache::erase(std::string_view key) {
  const std::string path = path_of(key);
  if (::unlink(path.c_str()) == 0) return true;
  if (errno != ENOENT) detail::fail_with_errno("remove", path);
  return false;
}

void FileStreamProgramCache::clear() {
  ::unlink((folder_ / detail::kIncomingHeader).c_str());
  for (const EntryFile& entry : list_entries(folder_)) {
    if (::unlink(entry.path.c_str()) != 0 && errno != ENOENT) {
      detail::fail_with_errno("remove", entry.path.native());
    }
  }
}

std::size_t FileStreamProgramCache::size() {
  return std::ranges::count(list_entries(folder_), false, &EntryFile::is_header);
}

std::size_t FileStreamProgramCache::size_bytes() const { return total_size(list_entries(folder_)); }

}  // namespace cupola
