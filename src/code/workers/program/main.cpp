// cupola-compile-worker.
//
// NVRTC can use a precompiled header only if its heap lies where it lay when the header was made,
// and it lets the kernel choose the place. Turning address randomisation off would do, but
// containers forbid that. So this program's own `mmap`, which NVRTC binds to, suggests a place.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "code/precompiled/header_files.hpp"
#include "code/workers/worker_pool.hpp"

// Sanitizers have to see every mapping, and keep this address for themselves.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are
// reserved.
extern "C" [[gnu::visibility("default")]] void* mmap(void* address, size_t size, int protection,
                                                     int flags, int file, off_t offset) {
  if (!address && file < 0 && size == cupola::detail::kHeaderHeapSize) {
    address = reinterpret_cast<void*>(cupola::detail::kHeaderHeapAddress);
    flags |= MAP_NORESERVE;
  }
  return reinterpret_cast<void*>(
      ::syscall(SYS_mmap, address, size, protection, flags, file, offset));
}
#endif

int main(int count, char** words) {
  using namespace cupola::detail;
  if (count != 2) return 2;
  void* trial =
      ::mmap(nullptr, kHeaderHeapSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial != MAP_FAILED) ::munmap(trial, kHeaderHeapSize);
  return cupola_serve_compiles(words[1], trial == reinterpret_cast<void*>(kHeaderHeapAddress));
}
