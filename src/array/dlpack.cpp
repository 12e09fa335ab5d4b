#include <cupola/array/dlpack.hpp>

#include <array>

#include <fmt/core.h>

namespace cupola::dlpack {
namespace {

struct NarrowFloat {
  std::string_view name;
  std::uint8_t bits;
};

/// In the order of their codes.
constexpr std::size_t kFirstNarrowCode = 7;
constexpr std::array<NarrowFloat, 11> kNarrowFloats{{{"float8_e3m4", 8},
                                                     {"float8_e4m3", 8},
                                                     {"float8_e4m3b11fnuz", 8},
                                                     {"float8_e4m3fn", 8},
                                                     {"float8_e4m3fnuz", 8},
                                                     {"float8_e5m2", 8},
                                                     {"float8_e5m2fnuz", 8},
                                                     {"float8_e8m0fnu", 8},
                                                     {"float6_e2m3fn", 6},
                                                     {"float6_e3m2fn", 6},
                                                     {"float4_e2m1fn", 4}}};

std::string name_of_lane(DataType type) {
  if (to_dtype(type) != DType::Unknown) return std::string{cupola::to_string(to_dtype(type))};
  if (type == kUntyped) return "untyped elements";
  const auto code = static_cast<std::size_t>(type.code);
  if (code - kFirstNarrowCode < kNarrowFloats.size()) {
    return std::string{kNarrowFloats[code - kFirstNarrowCode].name};
  }
  return fmt::format("{}-bit elements of DLPack's type {}", type.bits, code);
}

}  // namespace

DataType to_data_type(DType type) {
  if (type == DType::Unknown) return kUntyped;
  const TypeCode code = type == DType::Bool       ? TypeCode::Bool
                        : type == DType::BFloat16 ? TypeCode::BFloat
                        : is_signed_integer(type) ? TypeCode::Int
                        : is_integer(type)        ? TypeCode::UInt
                        : is_complex(type)        ? TypeCode::Complex
                                                  : TypeCode::Float;
  return {code, static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

std::string to_string(DataType type) {
  const std::string lane = name_of_lane(type);
  return type.lanes == 1 ? lane : fmt::format("{}_x{}", lane, type.lanes);
}

std::optional<DataType> parse_data_type(std::string_view name) {
  if (const auto dtype = parse_dtype(name)) return to_data_type(*dtype);
  for (std::size_t i = 0; i < kNarrowFloats.size(); ++i) {
    if (kNarrowFloats[i].name != name) continue;
    return DataType{static_cast<TypeCode>(kFirstNarrowCode + i), kNarrowFloats[i].bits, 1};
  }
  return std::nullopt;
}

}  // namespace cupola::dlpack
