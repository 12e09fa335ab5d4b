#include "driver/memory/transfer.hpp"

#include "driver/core/log.hpp"

#include <cstring>

#include "driver/memory/address_space.hpp"
#include "driver/texture/texture.hpp"

namespace cupola::sim {
namespace {

/// One end of a copy.
struct CopyEnd {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  size_t x, y, z;
  size_t pitch, height;

  size_t offset(size_t row, size_t slice) const { return (slice * height + row) * pitch; }
};

CopyEnd source_of(const CUDA_MEMCPY3D& p) {
  return {p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes,
          p.srcY,          p.srcZ,    p.srcPitch,  p.srcHeight};
}

CopyEnd destination_of(const CUDA_MEMCPY3D& p) {
  return {p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes,
          p.dstY,          p.dstZ,    p.dstPitch,  p.dstHeight};
}

Range checked_end(const char* role, const CopyEnd& end, const CUDA_MEMCPY3D& copy) {
  require(end.type == CU_MEMORYTYPE_HOST || end.type == CU_MEMORYTYPE_DEVICE ||
              end.type == CU_MEMORYTYPE_UNIFIED,
          "the {} is not an array, nor host, device or unified memory", role);
  require(end.pitch >= copy.WidthInBytes || (copy.Height == 1 && copy.Depth == 1),
          "the {}'s pitch of {} is less than the width of {}", role, end.pitch, copy.WidthInBytes);
  require(end.height >= copy.Height || copy.Depth == 1,
          "the {}'s height of {} is less than the copy's {}", role, end.height, copy.Height);
  const uint64_t base =
      end.type == CU_MEMORYTYPE_HOST ? reinterpret_cast<uint64_t>(end.host) : end.device;
  const uint64_t rows = span_of(copy.Height, copy.Depth, end.height);
  return Range::checked(role, base + end.offset(end.y, end.z) + end.x,
                        span_of(copy.WidthInBytes, rows, end.pitch),
                        end.type != CU_MEMORYTYPE_DEVICE);
}

}  // namespace

uint64_t span_of(uint64_t width, uint64_t rows, uint64_t pitch) {
  uint64_t span = 0;
  require(!__builtin_mul_overflow(rows - 1, pitch, &span) &&
              !__builtin_add_overflow(span, width, &span),
          "the size overflows");
  return span;
}

Range Range::checked(const char* role, uint64_t address, uint64_t size, bool allow_pageable) {
  if (const auto allocation = find_allocation(address)) {
    const uint64_t reach = reach_of(*allocation, address + size);
    require(reach > address, "the {} at {:#x} is mapped, but cuMemSetAccess has not opened it",
            role, address);
    require(size <= reach - address,
            "the {} of {} bytes at {:#x} runs past the end of the {}-byte allocation at {:#x}",
            role, size, address, allocation->size, allocation->address);
    return {address, size,
            allocation->placement == Placement::kHost ? Memory::kPinned : Memory::kDevice,
            allocation->origin == Origin::kPool};
  }
  if (!allow_pageable || is_driver_address(address) || !is_mapped_on_host(address, size)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "the {} of {} bytes at {:#x} is {}", role, size, address,
           describe_address(address));
  }
  return {address, size, Memory::kPageable};
}

Storage Range::acquire(const char* role, bool will_write) const {
  if (memory == Memory::kPageable) return {Storage(), reinterpret_cast<std::byte*>(address)};
  const std::lock_guard lock(driver_mutex());
  const auto allocation = find_allocation(address);
  if (!allocation || !allocation->storage ||
      address + size > reach_of(*allocation, address + size)) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "when its turn came, the {} at {:#x} was {}", role, address,
           describe_address(address));
  }
  if (will_write) note_written(*allocation, address, size);
  if (!will_write && allocation->written && !allocation->undefined_by.empty()) {
    const uint8_t* first = allocation->written.get() + (address - allocation->address) / 4;
    if (const void* word = std::memchr(first, ptx::kUndefined, (size + 3) / 4)) {
      const std::string message =
          fmt::format("a copy takes what {} computed from memory that was never written: {}",
                      allocation->undefined_by,
                      describe_address(address + 4 * (static_cast<const uint8_t*>(word) - first)));
      tell_user(message);
      throw Refusal(CUDA_ERROR_LAUNCH_FAILED, message);
    }
  }
  return {allocation->storage, allocation->storage.get() + (address - allocation->address)};
}

Copy::Copy(const CUDA_MEMCPY3D& params, ContextPtr owner)
    : params(params), resolved_(without_arrays(params)) {
  context = std::move(owner);
  require(params.WidthInBytes > 0 && params.Height > 0 && params.Depth > 0, "the copy is empty");
  source = checked_end("copy's source", source_of(resolved_), params);
  destination = checked_end("copy's destination", destination_of(resolved_), params);
}

void Copy::stage_source() {
  const auto* first = reinterpret_cast<const std::byte*>(source.address);
  if (const auto allocation = find_allocation(source.address)) {
    require(allocation->storage != nullptr, "the copy's source is {}",
            describe_address(source.address));
    first = allocation->storage.get() + (source.address - allocation->address);
  }
  staged_.assign(first, first + source.size);
}

void Copy::run(const RunScope& scope) const {
  const Storage original = staged_.empty() ? source.acquire("copy's source", false) : nullptr;
  const Storage target = destination.acquire("copy's destination", true);
  const std::byte* bytes = staged_.empty() ? original.get() : staged_.data();
  const CopyEnd from = source_of(resolved_);
  const CopyEnd to = destination_of(resolved_);
  for (size_t slice = 0; slice < params.Depth; ++slice) {
    for (size_t row = 0; row < params.Height; ++row) {
      std::memmove(target.get() + to.offset(row, slice), bytes + from.offset(row, slice),
                   params.WidthInBytes);
    }
  }
  const std::array<ptx::Span, 2> first_rows{
      {{destination.address, destination.address + params.WidthInBytes, 0, true},
       {source.address, source.address + params.WidthInBytes}}};
  check_order(scope, std::span(first_rows).first(staged_.empty() ? 2 : 1),
              [](uint32_t) { return "a copy"; });
}

std::string Copy::summary() const {
  return fmt::format("{} bytes from {:#x} to {:#x}",
                     params.WidthInBytes * params.Height * params.Depth, source.address,
                     destination.address);
}

Fill::Fill(const CUDA_MEMSET_NODE_PARAMS& params, ContextPtr owner) : params(params) {
  context = std::move(owner);
  const unsigned element = params.elementSize;
  require(element == 1 || element == 2 || element == 4, "the element size is {}, not 1, 2 or 4",
          element);
  require(params.width > 0 && params.height > 0, "the fill is empty");
  require(params.dst % element == 0, "{:#x} is not aligned to {} bytes", params.dst, element);
  const uint64_t row = span_of(element, params.width, element);
  require(params.height == 1 || (params.pitch >= row && params.pitch % element == 0),
          "a pitch of {} does not suit rows of {} bytes", params.pitch, row);
  destination =
      Range::checked("fill", params.dst, span_of(row, params.height, params.pitch), false);
  const auto allocation = find_allocation(params.dst);
  require(allocation->placement != Placement::kHost || is_accessible(*allocation, *context),
          "the device has not been given access to the host pool of {:#x}", params.dst);
}

void Fill::run(const RunScope& scope) const {
  const Storage target = destination.acquire("fill", true);
  const size_t row_size = params.width * params.elementSize;
  for (size_t row = 0; row < params.height; ++row) {
    std::byte* first = target.get() + row * params.pitch;
    std::memcpy(first, &params.value, params.elementSize);
    for (size_t done = params.elementSize; done < row_size; done *= 2) {
      std::memcpy(first + done, first, std::min(done, row_size - done));
    }
  }
  const ptx::Span first_row{params.dst, params.dst + row_size, 0, true};
  check_order(scope, {&first_row, 1}, [](uint32_t) { return "a memset"; });
}

std::string Fill::summary() const {
  return fmt::format("{} elements of {} bytes at {:#x} to {:#x}", params.width * params.height,
                     params.elementSize, params.dst, params.value);
}

}  // namespace cupola::sim
