#pragma once

#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace cupola::detail {

/// An open file, whose failures name its path.
class Descriptor {
 public:
  /// Takes over `number`, which may be -1.
  Descriptor(int number, std::string path) : number_(number), path_(std::move(path)) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), path_(std::move(other.path_)) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  /// With `open`'s flags. Throws `FileError`.
  static Descriptor open(const std::string& path, int flags);

  int number() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }

  /// Empty for a pipe or a device.
  std::optional<std::size_t> size() const;

  /// Appends `count` more bytes to `bytes`, or fewer at the end of the file. Memory follows what is
  /// really there, so `count` may come from the file itself.
  void read_into(std::string& bytes, std::size_t count) const;

 private:
  int number_;
  std::string path_;
};

void write_all(int descriptor, std::string_view bytes, std::string_view path);

}  // namespace cupola::detail
