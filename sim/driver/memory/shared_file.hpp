// What simulated processes share is an anonymous file, so nothing outlives the last of them.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>

#include "driver/memory/storage.hpp"

namespace cupola::sim {

struct Device;

class SharedFile {
 public:
  enum class Kind : uint32_t { kPool, kMemory, kEvent };

  /// Offsets are multiples of this, which no page size exceeds. The first block holds the label.
  static constexpr uint64_t kBlock = uint64_t{64} << 10;

  struct Label {
    uint64_t magic = 0;
    uint64_t nonce = 0;  ///< Tells this file from every other.
    Kind kind = Kind::kMemory;
    int board = -1;  ///< -1 for the host's memory.
    uint64_t size = 0;
  };

  /// A new file with `size` bytes after its label, for `device` or for the host.
  static std::shared_ptr<SharedFile> create(Kind kind, const Device* device, uint64_t size);
  /// Takes over `number`. Null unless that is a file of this kind.
  static std::shared_ptr<SharedFile> adopt(int number, Kind kind);
  /// For the calls that import a shareable handle, which stays the caller's.
  static std::shared_ptr<SharedFile> import_handle(void* handle, CUmemAllocationHandleType type,
                                                   Kind kind);

  explicit SharedFile(int number) : number_(number) {}
  SharedFile(const SharedFile&) = delete;
  ~SharedFile();

  int number() const { return number_; }
  const Label& label() const { return label_; }
  /// Null for the host's memory; refuses a device that this process does not see.
  Device* device() const;

  /// For the calls that export a shareable handle.
  void export_handle(void* handle, CUmemAllocationHandleType type) const;

  void resize(uint64_t size) const;
  void write(uint64_t offset, const void* bytes, size_t size) const;
  bool read(uint64_t offset, void* bytes, size_t size) const;
  /// Zeroes a range in every process, and frees its pages.
  void erase(uint64_t offset, uint64_t size) const noexcept;

  Storage map(uint64_t offset, uint64_t size) const;
  /// Replaces pages that the caller has mapped, and will unmap.
  void map_over(void* pages, uint64_t offset, uint64_t size, int protection) const;

 private:
  int number_;
  Label label_;
};

}  // namespace cupola::sim
