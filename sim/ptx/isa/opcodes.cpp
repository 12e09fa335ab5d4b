#include "ptx/isa/opcodes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cupola::sim::ptx {
namespace {

/// Arithmetic opcodes have a decoder for each family of types; the rest have the first alone.
struct Opcode {
  std::string_view name;
  DecodeFunction general = nullptr;
  DecodeFunction floating = nullptr;
  DecodeFunction half = nullptr;
};

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"abs", decode_integer_sign, decode_float_sign, decode_half_sign},
    {"activemask", decode_activemask},
    {"add", decode_integer_add, decode_float_arithmetic, decode_half_arithmetic},
    {"addc", decode_integer_add},
    {"and", decode_logic},
    {"applypriority", decode_hint},
    {"atom", decode_atomic},
    {"bar", decode_barrier},
    {"barrier", decode_barrier},
    {"bfe", decode_bfe},
    {"bfi", decode_bfi},
    {"bfind", decode_bfind},
    {"bmsk", decode_bmsk},
    {"bra", decode_bra},
    {"brev", decode_brev},
    {"brx", decode_brx},
    {"call", decode_call},
    {"clz", decode_bit_count},
    {"cnot", decode_not},
    {"copysign", decode_copysign},
    {"cos", decode_transcendental},
    {"cp", decode_async_copy},
    {"createpolicy", decode_createpolicy},
    {"cvt", decode_cvt},
    {"cvta", decode_cvta},
    {"discard", decode_hint},
    {"div", decode_integer_divide, decode_float_divide},
    {"dp2a", decode_dot_product},
    {"dp4a", decode_dot_product},
    {"elect", decode_elect},
    {"ex2", decode_transcendental, nullptr, decode_half_transcendental},
    {"exit", decode_exit},
    {"fence", decode_fence},
    {"fma", decode_float_arithmetic, nullptr, decode_half_arithmetic},
    {"fns", decode_fns},
    {"getctarank", decode_getctarank},
    {"griddepcontrol", decode_griddepcontrol},
    {"isspacep", decode_isspacep},
    {"ld", decode_load},
    {"ldmatrix", decode_matrix_move},
    {"ldu", decode_load},
    {"lg2", decode_transcendental},
    {"lop3", decode_lop3},
    {"mad", decode_integer_multiply, decode_float_arithmetic},
    {"mad24", decode_multiply24},
    {"madc", decode_integer_multiply},
    {"mapa", decode_mapa},
    {"match", decode_match},
    {"max", decode_integer_extreme, decode_float_extreme, decode_half_extreme},
    {"mbarrier", decode_mbarrier},
    {"membar", decode_fence},
    {"min", decode_integer_extreme, decode_float_extreme, decode_half_extreme},
    {"mma", decode_mma},
    {"mov", decode_mov},
    {"movmatrix", decode_movmatrix},
    {"mul", decode_integer_multiply, decode_float_arithmetic, decode_half_arithmetic},
    {"mul24", decode_multiply24},
    {"nanosleep", decode_nanosleep},
    {"neg", decode_integer_sign, decode_float_sign, decode_half_sign},
    {"not", decode_not},
    {"or", decode_logic},
    {"pmevent", decode_hint},
    {"popc", decode_bit_count},
    {"prefetch", decode_prefetch},
    {"prefetchu", decode_prefetch},
    {"prmt", decode_prmt},
    {"rcp", decode_root_or_reciprocal},
    {"red", decode_atomic},
    {"redux", decode_redux},
    {"rem", decode_integer_divide},
    {"ret", decode_ret},
    {"rsqrt", decode_root_or_reciprocal},
    {"sad", decode_sad},
    {"selp", decode_selp},
    {"set", decode_set},
    {"setmaxnreg", decode_hint},
    {"setp", decode_setp},
    {"shf", decode_funnel_shift},
    {"shfl", decode_shfl},
    {"shl", decode_shift},
    {"shr", decode_shift},
    {"sin", decode_transcendental},
    {"slct", decode_slct},
    {"sqrt", decode_root_or_reciprocal},
    {"st", decode_store},
    {"stmatrix", decode_matrix_move},
    {"sub", decode_integer_add, decode_float_arithmetic, decode_half_arithmetic},
    {"subc", decode_integer_add},
    {"suld", decode_surface_access},
    {"sust", decode_surface_access},
    {"szext", decode_szext},
    {"tanh", decode_transcendental, nullptr, decode_half_transcendental},
    {"testp", decode_testp},
    {"tex", decode_texture_fetch},
    {"tld4", decode_texture_fetch},
    {"trap", decode_trap},
    {"vabsdiff", decode_scalar_video},
    {"vabsdiff2", decode_simd_video},
    {"vabsdiff4", decode_simd_video},
    {"vadd", decode_scalar_video},
    {"vadd2", decode_simd_video},
    {"vadd4", decode_simd_video},
    {"vavrg2", decode_simd_video},
    {"vavrg4", decode_simd_video},
    {"vmad", decode_scalar_video},
    {"vmax", decode_scalar_video},
    {"vmax2", decode_simd_video},
    {"vmax4", decode_simd_video},
    {"vmin", decode_scalar_video},
    {"vmin2", decode_simd_video},
    {"vmin4", decode_simd_video},
    {"vote", decode_vote},
    {"vset", decode_scalar_video},
    {"vset2", decode_simd_video},
    {"vset4", decode_simd_video},
    {"vshl", decode_scalar_video},
    {"vshr", decode_scalar_video},
    {"vsub", decode_scalar_video},
    {"vsub2", decode_simd_video},
    {"vsub4", decode_simd_video},
    {"wgmma", decode_wgmma},
    {"wmma", decode_wmma},
    {"xor", decode_logic},
});
static_assert(std::ranges::is_sorted(kOpcodes, {}, &Opcode::name));

struct OutOfScope {
  std::string_view feature;
  std::string_view opcodes;  ///< Each between spaces.
};

constexpr auto kOutOfScope = std::to_array<OutOfScope>({
    {"Blackwell's instructions", " tcgen05 clusterlaunchcontrol "},
    {"texture queries and surface reductions", " txq sured suq istypep "},
    {"changing a tensor map", " tensormap "},
    {"multicast memory", " multimem "},
    {"stack allocation", " alloca stacksave stackrestore "},
    {"breakpoints", " brkpt "},
});

[[noreturn]] void refuse(const Statement& statement, std::string_view feature) {
  throw_unsupported(statement.line, fmt::format("{} ('{}')", feature, statement.mnemonic()));
}

}  // namespace

DecodeFunction find_opcode(const Statement& statement) {
  const auto* opcode = std::ranges::lower_bound(kOpcodes, statement.opcode, {}, &Opcode::name);
  if (opcode == kOpcodes.end() || opcode->name != statement.opcode) {
    const std::string word = fmt::format(" {} ", statement.opcode);
    for (const auto& [feature, opcodes] : kOutOfScope) {
      if (opcodes.find(word) != std::string_view::npos) refuse(statement, feature);
    }
    throw_invalid(statement.line, fmt::format("'{}' is not an instruction", statement.mnemonic()));
  }

  DecodeFunction decode = opcode->general;
  for (const std::string_view modifier : statement.modifiers) {
    const auto type = type_named(modifier);
    if (type && opcode->floating && kFloatTypes.contains(*type)) decode = opcode->floating;
    if (type && opcode->half && kHalfTypes.contains(*type)) decode = opcode->half;
  }
  return decode;
}

}  // namespace cupola::sim::ptx
