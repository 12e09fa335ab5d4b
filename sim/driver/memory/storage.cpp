#include "driver/memory/storage.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <new>
#include <utility>
#include <vector>

#include "driver/core/call.hpp"
#include "ptx/launch.hpp"

namespace cupola::sim {
namespace {

// Above the 47 bits in which Linux places a process's memory.
constexpr uint64_t kFirstDeviceAddress = 0x9000'0000'0000;
constexpr uint64_t kDeviceGap = uint64_t{64} << 10;
constexpr uint64_t kHostGap = 256;
constexpr uint64_t kHostArenaSize = uint64_t{1} << 30;
constexpr uint64_t kLargeStorage = uint64_t{128} << 10;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct HostArena {
  uint64_t begin;
  uint64_t next;
  uint64_t end;
};

uint64_t next_device_address = kFirstDeviceAddress;

std::vector<HostArena>& host_arenas() { return immortal<std::vector<HostArena>>(); }

/// The end of each, by its start.
std::map<uint64_t, uint64_t>& mappable_ranges() { return immortal<std::map<uint64_t, uint64_t>>(); }

uint64_t page_size() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }
uint64_t host_span(uint64_t size) { return round_up(size + kHostGap, page_size()); }

std::byte* map_pages(uint64_t address, uint64_t size, int protection) {
  void* pages = mmap(reinterpret_cast<void*>(address), size, protection,
                     kAnonymous | (address != 0 ? MAP_FIXED : 0), -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(pages);
}

}  // namespace

uint64_t reserve_device_addresses(uint64_t size) {
  const uint64_t span = round_up(size, kDeviceGap) + kDeviceGap;
  if (next_device_address < ptx::kReservedEnd && next_device_address + span > ptx::kReservedBegin) {
    next_device_address = ptx::kReservedEnd;
  }
  return std::exchange(next_device_address, next_device_address + span);
}

void check_host_has(uint64_t size) {
  const uint64_t installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  if (size > installed) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes are more than the host's {}", size, installed);
  }
}

uint64_t reserve_host_addresses(uint64_t size) {
  check_host_has(size);
  const uint64_t span = host_span(size);
  auto& arenas = host_arenas();
  if (arenas.empty() || arenas.back().end - arenas.back().next < span) {
    const uint64_t length = std::max(span, kHostArenaSize);
    const auto begin = reinterpret_cast<uint64_t>(map_pages(0, length, PROT_NONE));
    arenas.push_back({begin, begin, begin + length});
  }
  return std::exchange(arenas.back().next, arenas.back().next + span);
}

Storage reserve_mappable_addresses(uint64_t size, uint64_t hint) {
  void* start = mmap(reinterpret_cast<void*>(hint), size, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  Storage range{static_cast<std::byte*>(start), [size](std::byte* pages) {
                  mappable_ranges().erase(reinterpret_cast<uint64_t>(pages));
                  munmap(pages, size);
                }};
  const auto begin = reinterpret_cast<uint64_t>(range.get());
  mappable_ranges()[begin] = begin + size;
  return range;
}

bool is_driver_address(uint64_t address) {
  const auto above = mappable_ranges().upper_bound(address);
  if (above != mappable_ranges().begin() && address < std::prev(above)->second) return true;
  return address >= kFirstDeviceAddress ||
         std::ranges::any_of(host_arenas(), [&](const HostArena& arena) {
           return address >= arena.begin && address < arena.end;
         });
}

Storage make_device_storage(uint64_t size) {
  // Pages of their own cost nothing until they are written, whatever malloc is in use.
  if (size >= kLargeStorage) {
    return {map_pages(0, size, PROT_READ | PROT_WRITE),
            [size](std::byte* pages) { munmap(pages, size); }};
  }
  auto* bytes = static_cast<std::byte*>(std::calloc(round_up(size + 1, 16), 1));
  if (bytes == nullptr) throw std::bad_alloc();
  return {bytes, [](std::byte* block) { std::free(block); }};
}

Storage map_host_storage(uint64_t address, uint64_t size) {
  const uint64_t span = host_span(size);
  return {map_pages(address, span, PROT_READ | PROT_WRITE), [span](std::byte* pages) {
            // Should this fail, the pages merely stay readable.
            [[maybe_unused]] const void* reserved =
                mmap(pages, span, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0);
          }};
}

bool is_mapped_on_host(uint64_t address, uint64_t size) {
  const uint64_t page = address / page_size() * page_size();
  return page != 0 && address + size >= address &&
         msync(reinterpret_cast<void*>(page), address + size - page, MS_ASYNC) == 0;
}

}  // namespace cupola::sim
