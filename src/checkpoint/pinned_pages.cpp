#include "checkpoint/pinned_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "api/driver.hpp"
#include "checkpoint/block_map.hpp"
#include "core/failure.hpp"
#include "core/machine.hpp"

namespace cupola::detail {
namespace {

constexpr std::size_t kSmallPage = 4096;
constexpr std::size_t kBytesPerTurn = std::size_t{64} << 20;
constexpr std::size_t kMostFaultingThreads = 8;

void fault_in(std::byte* pages, std::size_t size) {
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    for (std::size_t begin = 0; (begin = next.fetch_add(kBytesPerTurn)) < size;) {
      const std::size_t end = std::min(size, begin + kBytesPerTurn);
      for (std::size_t offset = begin; offset < end; offset += kSmallPage) pages[offset] = {};
    }
  };
  const std::size_t threads = std::min<std::size_t>(
      {size / kBytesPerTurn, std::thread::hardware_concurrency(), kMostFaultingThreads});
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(work);
  work();
}

}  // namespace

void PinnedPages::acquire(std::size_t bytes) {
  const std::uint64_t available = available_host_memory() + size_;
  const auto refuse = [&] {
    fail<OutOfMemoryError>(
        "parking needs {} MiB of host memory, and could not get it ({} MiB are "
        "available). Mark what need not be kept as scratch",
        bytes >> 20, available >> 20);
  };
  if (bytes > available) refuse();
  release();
  if (bytes == 0) return;
  const std::size_t size = round_up_to(bytes, kSmallPage);
  void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) refuse();
  ::madvise(pages, size, MADV_HUGEPAGE);
  ::madvise(pages, size, MADV_DONTFORK);
  try {
    fault_in(static_cast<std::byte*>(pages), size);
    const auto& pin = driver().cuMemHostRegister;
    pin.check(pin.attempt(pages, size, 0), fmt::format("cannot pin {} MiB to park in", size >> 20));
  } catch (...) {
    ::munmap(pages, size);
    throw;
  }
  pages_ = static_cast<std::byte*>(pages);
  size_ = size;
}

void PinnedPages::release() {
  if (!pages_) return;
  driver().cuMemHostUnregister(pages_);
  ::munmap(std::exchange(pages_, nullptr), std::exchange(size_, 0));
}

}  // namespace cupola::detail
