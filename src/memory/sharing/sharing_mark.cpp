#include "memory/sharing/sharing_mark.hpp"

#include <sys/mman.h>

#include <mutex>

#include "core/descriptor.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"

namespace cupola::detail {

Owner sharing_mark() {
  struct SharingMark {
    std::mutex mutex;
    std::weak_ptr<const void> mapping;
  };
  auto& mark = immortal<SharingMark>();
  const std::lock_guard lock{mark.mutex};
  if (Owner mapped = mark.mapping.lock()) return mapped;
  const Descriptor file{::memfd_create(kSharingMarkName, MFD_CLOEXEC), kSharingMarkName};
  void* page = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.number(), 0);
  if (page == MAP_FAILED) fail_with_errno("map", kSharingMarkName);
  ::madvise(page, 1, MADV_DONTFORK);  // A child shares nothing.
  Owner mapped{page, [](void* start) { ::munmap(start, 1); }};
  mark.mapping = mapped;
  return mapped;
}

}  // namespace cupola::detail
