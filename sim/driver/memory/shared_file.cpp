#include "driver/memory/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <system_error>

#include "driver/core/device.hpp"
#include "driver/core/refusal.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kLabelMagic = 0x6375'706f'6c61'0001;

int or_system_error(int result, const char* function) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), function);
  return result;
}

/// From its first shared event on, a process maps a file of the driver's with such a name.
void show_sharing() {
  [[maybe_unused]] static const Storage page =
      SharedFile{or_system_error(memfd_create("cuda.shm.simulated", MFD_CLOEXEC), "memfd_create")}
          .map(0, SharedFile::kBlock);
}

/// The start of a fabric handle: where the exporter has the file open.
struct FabricHandle {
  uint64_t nonce;
  pid_t process;
  int number;
};

void require_descriptor_type(CUmemAllocationHandleType type) {
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          "the simulator shares by file descriptor only");
}

}  // namespace

std::shared_ptr<SharedFile> SharedFile::create(Kind kind, const Device* device, uint64_t size) {
  auto file = std::make_shared<SharedFile>(
      or_system_error(memfd_create("cupola-sim", MFD_CLOEXEC), "memfd_create"));
  std::random_device entropy;
  file->label_ = {kLabelMagic, std::uniform_int_distribution<uint64_t>()(entropy), kind,
                  device != nullptr ? device->board : -1, size};
  file->resize(kBlock + size);
  file->write(0, &file->label_, sizeof(Label));
  if (kind == Kind::kEvent) show_sharing();
  return file;
}

std::shared_ptr<SharedFile> SharedFile::adopt(int number, Kind kind) {
  auto file = std::make_shared<SharedFile>(number);
  Label& label = file->label_;
  const bool is_ours = file->read(0, &label, sizeof label) && label.magic == kLabelMagic;
  if (!is_ours || label.kind != kind) return nullptr;
  if (kind == Kind::kEvent) show_sharing();
  return file;
}

std::shared_ptr<SharedFile> SharedFile::import_handle(void* handle, CUmemAllocationHandleType type,
                                                      Kind kind) {
  if (type == CU_MEM_HANDLE_TYPE_FABRIC && kind == Kind::kMemory) {
    FabricHandle name{};
    std::memcpy(&name, &deref(static_cast<char*>(handle)), sizeof name);
    auto file = adopt(
        open(fmt::format("/proc/{}/fd/{}", name.process, name.number).c_str(), O_RDWR | O_CLOEXEC),
        kind);
    require(file && file->label_.nonce == name.nonce, "the fabric handle names no live memory");
    return file;
  }
  require_descriptor_type(type);
  const auto number = static_cast<int>(reinterpret_cast<intptr_t>(handle));
  auto file = adopt(fcntl(number, F_DUPFD_CLOEXEC, 0), kind);
  if (!file) {
    refuse(CUDA_ERROR_UNKNOWN, "descriptor {} is not that of exported {}", number,
           kind == Kind::kPool ? "pool memory" : "physical memory");
  }
  return file;
}

SharedFile::~SharedFile() {
  if (number_ >= 0) close(number_);
}

Device* SharedFile::device() const {
  if (label_.board < 0) return nullptr;
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    if (get_device(ordinal).board == label_.board) return &get_device(ordinal);
  }
  refuse(CUDA_ERROR_NOT_SUPPORTED, "the memory is on a device that this process does not see");
}

void SharedFile::export_handle(void* handle, CUmemAllocationHandleType type) const {
  if (type == CU_MEM_HANDLE_TYPE_FABRIC && label_.kind == Kind::kMemory) {
    const FabricHandle name{label_.nonce, getpid(), number_};
    std::memcpy(&(deref(static_cast<CUmemFabricHandle*>(handle)) = {}), &name, sizeof name);
    return;
  }
  require_descriptor_type(type);
  int& result = deref(static_cast<int*>(handle));
  // Nothing promises that the driver's descriptors are closed on exec.
  result = or_system_error(dup(number_), "dup");
}

void SharedFile::resize(uint64_t size) const {
  if (ftruncate(number_, static_cast<off_t>(size)) != 0) throw std::bad_alloc();
}

void SharedFile::write(uint64_t offset, const void* bytes, size_t size) const {
  if (pwrite(number_, bytes, size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size)) {
    throw std::bad_alloc();
  }
}

bool SharedFile::read(uint64_t offset, void* bytes, size_t size) const {
  return pread(number_, bytes, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

void SharedFile::erase(uint64_t offset, uint64_t size) const noexcept {
  // Should this fail, the pages merely last as long as the file.
  fallocate(number_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

Storage SharedFile::map(uint64_t offset, uint64_t size) const {
  void* pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, number_, static_cast<off_t>(offset));
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(pages), [size](std::byte* first) { munmap(first, size); }};
}

void SharedFile::map_over(void* pages, uint64_t offset, uint64_t size, int protection) const {
  if (mmap(pages, size, protection, MAP_SHARED | MAP_FIXED, number_, static_cast<off_t>(offset)) ==
      MAP_FAILED) {
    throw std::bad_alloc();
  }
}

}  // namespace cupola::sim
