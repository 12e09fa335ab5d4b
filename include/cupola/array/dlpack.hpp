#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <cupola/core/dtype.hpp>

/// The binary interface of DLPack 1. Each struct has the layout of its namesake in `dlpack.h`, so
/// a pointer to one may be cast to the other.
namespace cupola::dlpack {

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

inline constexpr Version kVersion{1, 1};

enum class DeviceType : std::int32_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };

struct Device {
  DeviceType type;
  std::int32_t id;
};

/// The formats narrower than 16 bits follow `Bool`, and are known by their names alone.
enum class TypeCode : std::uint8_t { Int, UInt, Float, Opaque, BFloat, Complex, Bool };

struct DataType {
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;

  /// In whole bytes.
  constexpr std::size_t size() const { return (std::size_t{bits} * lanes + 7) / 8; }
  constexpr bool fills_whole_bytes() const { return bits * lanes % 8 == 0; }
  friend bool operator==(DataType, DataType) = default;
};

/// For elements that DLPack cannot describe, such as records.
inline constexpr DataType kUntyped{TypeCode::Opaque, 0, 1};

struct Tensor {
  void* data;
  Device device;
  std::int32_t ndim;
  DataType dtype;
  std::int64_t* shape;
  /// In elements; null for C order.
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct ManagedTensor {
  Tensor tensor;
  void* context;
  void (*deleter)(ManagedTensor*);
};

struct ManagedTensorVersioned {
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kIsCopied = 2;
  /// Each element narrower than a byte has a byte to itself. Without this flag they are packed.
  static constexpr std::uint64_t kIsPadded = 4;

  Version version;
  void* context;
  void (*deleter)(ManagedTensorVersioned*);
  std::uint64_t flags;
  Tensor tensor;
};

inline constexpr auto kDTypeByCodeAndSize = [] {
  std::array<std::array<DType, 17>, 16> table{};
  for (const DTypeInfo& row : kDTypes) table.at(row.dlpack_code).at(row.size) = row.dtype;
  return table;
}();

/// The type of one lane; `Unknown` if `DType` lacks it.
constexpr DType to_dtype(DataType type) {
  // Every array of every launch comes through here, so it is a look-up by code and bytes.
  return static_cast<std::size_t>(type.code) < 16 && type.bits % 8 == 0 && type.bits <= 128
             ? kDTypeByCodeAndSize[static_cast<std::size_t>(type.code)][type.bits / 8]
             : DType::Unknown;
}

/// `kUntyped` for `Unknown`.
constexpr DataType to_data_type(DType type) {
  return {TypeCode{info_of(type).dlpack_code}, static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

/// As NumPy and ml_dtypes spell it, such as "float8_e4m3fn".
std::string to_string(DataType type);
/// The reverse of `to_string`, for types of one lane.
std::optional<DataType> parse_data_type(std::string_view name);

}  // namespace cupola::dlpack
