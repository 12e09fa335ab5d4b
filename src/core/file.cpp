#include <cupola/core/file.hpp>

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "core/descriptor.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {

Descriptor Descriptor::open(const std::string& path, int flags) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) fail_with_errno("open", path);
  return {number, path};
}

std::optional<std::size_t> Descriptor::size() const {
  struct stat status{};
  if (::fstat(number_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

void Descriptor::read_into(std::string& bytes, std::size_t count) const {
  constexpr std::size_t kSmallestStep = 1 << 16;
  while (count > 0) {
    const std::size_t filled = bytes.size();
    const std::size_t step = std::min(count, std::max(filled, kSmallestStep));
    bytes.resize(filled + step);
    std::size_t got = 0;
    while (got < step) {
      const ssize_t result = ::read(number_, bytes.data() + filled + got, step - got);
      if (result == 0) return bytes.resize(filled + got);
      if (result < 0 && errno != EINTR) fail_with_errno("read", path_);
      got += std::max<ssize_t>(result, 0);
    }
    count -= step;
  }
}

void write_all(int descriptor, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("write", path);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

}  // namespace detail

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  const auto file = detail::Descriptor::open(path, O_RDONLY);
  const std::size_t size = file.size().value_or(0);
  const bool sized = size > 0;  // The kernel's own files claim to be empty.

  std::string bytes;
  if (!sized || size <= limit) {
    // One byte more than expected, to see the end of the file without growing the string.
    file.read_into(bytes, (sized ? size : limit) + 1);
    if (sized && bytes.size() > size) file.read_into(bytes, limit - size);
    if (bytes.size() <= limit) return bytes;
  }
  detail::fail<FormatError>("{} is larger than the limit of {} bytes", path.native(), limit);
}

StagedFile::StagedFile(const std::filesystem::path& path) : path_(path) {
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (!exists || ::access(path.c_str(), W_OK) == 0) {
    static std::atomic<unsigned> serial;
    if (exists) path_ = std::filesystem::canonical(path);
    do {
      temporary_ = path_.parent_path() / fmt::format(".cupola-{}-{}.tmp", ::getpid(), ++serial);
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (exists && descriptor_ >= 0) ::fchmod(descriptor_, existing.st_mode & 07777);
  }
  if (descriptor_ < 0) detail::fail_with_errno("write", path.native());
}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_(std::exchange(other.temporary_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

StagedFile::~StagedFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void StagedFile::append(std::string_view bytes) {
  detail::write_all(descriptor_, bytes, path_.native());
}

void StagedFile::rewrite_start(std::string_view bytes) {
  if (::lseek(descriptor_, 0, SEEK_SET) != 0) detail::fail_with_errno("write", path_.native());
  append(bytes);
  ::lseek(descriptor_, 0, SEEK_END);
}

void StagedFile::commit() {
  if (temporary_.empty()) return;
  if (::fsync(descriptor_) != 0 || ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    detail::fail_with_errno("write", path_.native());
  }
  temporary_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  StagedFile file{path};
  file.append(bytes);
  file.commit();
}

}  // namespace cupola
