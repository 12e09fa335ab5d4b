#include <cupola/array/dlpack.hpp>

#include <array>

#include <fmt/core.h>

namespace cupola::dlpack {
namespace {

struct NarrowFloat {
  std::string_view name;
  std::uint8_t code;
  std::uint8_t bits;
};

/// Those of DLPack's that CUDA has no type for, and that `DType` therefore lacks.
constexpr std::array<NarrowFloat, 8> kNarrowFloats{{{"float8_e3m4", 7, 8},
                                                    {"float8_e4m3", 8, 8},
                                                    {"float8_e4m3b11fnuz", 9, 8},
                                                    {"float8_e4m3fnuz", 11, 8},
                                                    {"float8_e5m2fnuz", 13, 8},
                                                    {"float6_e2m3fn", 15, 6},
                                                    {"float6_e3m2fn", 16, 6},
                                                    {"float4_e2m1fn", 17, 4}}};

std::string name_of_lane(DataType type) {
  if (to_dtype(type) != DType::Unknown) return std::string{cupola::to_string(to_dtype(type))};
  if (type == kUntyped) return "untyped elements";
  const auto code = static_cast<std::size_t>(type.code);
  for (const NarrowFloat& narrow : kNarrowFloats) {
    if (narrow.code == code) return std::string{narrow.name};
  }
  return fmt::format("{}-bit elements of DLPack's type {}", type.bits, code);
}

}  // namespace

std::string to_string(DataType type) {
  const std::string lane = name_of_lane(type);
  return type.lanes == 1 ? lane : fmt::format("{}_x{}", lane, type.lanes);
}

std::optional<DataType> parse_data_type(std::string_view name) {
  if (const auto dtype = parse_dtype(name)) return to_data_type(*dtype);
  for (const NarrowFloat& narrow : kNarrowFloats) {
    if (narrow.name == name) return DataType{TypeCode{narrow.code}, narrow.bits, 1};
  }
  return std::nullopt;
}

}  // namespace cupola::dlpack
