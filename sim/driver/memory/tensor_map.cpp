#include "ptx/tensor_map.hpp"

#include <cstring>

#include "driver/core/context.hpp"

namespace cupola::sim {
namespace {

/// As bytes: callers align a map to the 64 that the driver asks for, and its type claims 128.
void store(const ptx::TensorMap& map, void* result) {
  std::memset(&deref(static_cast<char*>(result)), 0, sizeof(CUtensorMap));
  std::memcpy(result, &map, sizeof map);
}

}  // namespace

extern "C" CUresult cuTensorMapEncodeTiled(
    CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
    const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
    const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill fill) {
  return call(__func__, [&] {
    constexpr auto kElementBytes = std::to_array<uint8_t>({1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4});
    current_context();
    require(size_t{type} < kElementBytes.size() && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B,
            "this device lacks that data type or that swizzle");
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) {
      refuse(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks interleaved tensor maps");
    }
    ptx::TensorMap map{
        .rank = static_cast<uint8_t>(rank),
        .element_bytes = kElementBytes[type],
        .swizzle_bytes = static_cast<uint8_t>(swizzle == 0 ? 0 : 16 << swizzle),
        .address = reinterpret_cast<uint64_t>(address),
        .fill = fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ? 0 : 0x7FF7'7FF7'7FF7'7FF7UL};
    require(rank >= 1 && rank <= 5 && map.address % 16 == 0,
            "a tensor has 1 to 5 dimensions, and is aligned to 16 bytes");
    require(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
            "integers cannot be filled with NaN");
    uint64_t box_bytes = uint64_t{deref(box)} * map.element_bytes;
    map.steps.fill(1);
    for (size_t axis = 0; axis < rank; ++axis) {
      require((&deref(extents))[axis] - 1 < uint64_t{1} << 32 && (&deref(box))[axis] - 1 < 256 &&
                  (&deref(steps))[axis] - 1 < 8,
              "along axis {}, the extent must be 1 to 2^32, the box 1 to 256 and the step 1 to 8",
              axis);
      map.extents[axis] = extents[axis];
      map.box[axis] = box[axis];
      if (axis == 0) continue;
      map.steps[axis] = steps[axis];
      map.strides[axis - 1] = (&deref(strides))[axis - 1];
      require(map.strides[axis - 1] % 16 == 0 && map.strides[axis - 1] < uint64_t{1} << 40,
              "the stride of axis {} is not a multiple of 16 bytes below 2^40", axis);
      box_bytes *= (box[axis] + steps[axis] - 1) / steps[axis];
    }
    require(box_bytes <= hardware::kSharedPerMultiprocessor,
            "the box is larger than shared memory");
    const unsigned row = map.box[0] * map.element_bytes;
    require(row % 16 == 0 && (swizzle == 0 || row <= map.swizzle_bytes),
            "a row of the box has {} bytes: it must be a multiple of 16, and within the swizzle",
            row);
    store(map, result);
  });
}

// Kernels cannot copy through such a map here, so only the address is kept.
extern "C" CUresult cuTensorMapEncodeIm2col(CUtensorMap* result, CUtensorMapDataType,
                                            cuuint32_t rank, void* address, const cuuint64_t*,
                                            const cuuint64_t*, const int*, const int*,
                                            cuuint32_t channels, cuuint32_t pixels,
                                            const cuuint32_t*, CUtensorMapInterleave,
                                            CUtensorMapSwizzle, CUtensorMapL2promotion,
                                            CUtensorMapFloatOOBfill) {
  return call(__func__, [&] {
    current_context();
    const ptx::TensorMap map{.address = reinterpret_cast<uint64_t>(address)};
    require(rank >= 3 && rank <= 5 && map.address % 16 == 0 && channels <= 256 && pixels <= 1024,
            "an image has 3 to 5 dimensions and is aligned to 16 bytes; a copy has at most 256 "
            "channels and 1024 pixels");
    store(map, result);
  });
}

extern "C" CUresult cuTensorMapReplaceAddress(CUtensorMap* result, void* address) {
  return call(__func__, [&] {
    current_context();
    require(reinterpret_cast<uint64_t>(address) % 16 == 0, "a tensor is aligned to 16 bytes");
    std::memcpy(&deref(reinterpret_cast<char*>(result)) + offsetof(ptx::TensorMap, address),
                &address, sizeof address);
  });
}

}  // namespace cupola::sim
