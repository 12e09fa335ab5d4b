#include "launch/packing.hpp"

#include <cstring>

#include <cupola/launch/launch.hpp>

#include "core/failure.hpp"
#include "launch/half.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {
namespace {

using From = Argument::Kind;
using To = Parameter::Kind;

enum class Verdict { Fits, WrongKind, TooLarge, NotContiguous };

double as_double(const Argument& number) {
  if (number.dtype == DType::Int64)
    return static_cast<double>(static_cast<std::int64_t>(number.bits[0]));
  if (number.dtype == DType::UInt64) return static_cast<double>(number.bits[0]);
  return std::bit_cast<double>(number.bits[0]);
}

bool is_negative(const Argument& integer) {
  return is_signed_integer(integer.dtype) && static_cast<std::int64_t>(integer.bits[0]) < 0;
}

/// The slot already holds the value: its low bytes are right for any width that it fits.
Verdict check_integer(const Argument& from, std::size_t size, bool signed_fits,
                      bool unsigned_fits) {
  if (from.dtype == DType::Float64) return Verdict::TooLarge;
  const unsigned sign_bit = 8 * size - 1;
  const bool fits = is_negative(from) ? signed_fits && ~from.bits[0] >> sign_bit == 0
                                      : from.bits[0] >> sign_bit <= (unsigned_fits ? 1U : 0U);
  return fits ? Verdict::Fits : Verdict::TooLarge;
}

Verdict store_float(double value, DType type, void* destination) {
  if (type == DType::Float64) {
    std::memcpy(destination, &value, sizeof value);
  } else if (type == DType::Float32) {
    const auto single = static_cast<float>(value);
    if (std::isinf(single) && !std::isinf(value)) return Verdict::TooLarge;
    std::memcpy(destination, &single, sizeof single);
  } else {
    const auto half = to_16_bit_float(value, type == DType::Float16 ? 10 : 7);
    if (!half) return Verdict::TooLarge;
    std::memcpy(destination, &*half, sizeof *half);
  }
  return Verdict::Fits;
}

Verdict store_complex(const Argument& from, std::size_t size, Slot& slot) {
  if (size != 8 && size != 16) return Verdict::WrongKind;
  const DType part = size == 8 ? DType::Float32 : DType::Float64;
  const double imaginary = from.kind == From::AnyComplex ? std::bit_cast<double>(from.bits[1]) : 0;
  const Verdict real = store_float(as_double(from), part, slot.bits);
  if (real != Verdict::Fits) return real;
  return store_float(imaginary, part, reinterpret_cast<char*>(slot.bits) + size / 2);
}

/// Whether a struct could be the number that it is being given: nothing says that it is not.
bool may_be_a_number(const Parameter& to) {
  for (const std::string_view hint : {"float2", "double2", "omplex", "half", "bfloat"}) {
    if (to.type_name.find(hint) != std::string::npos) return true;
  }
  return to.type_name.empty() || to.kind == To::Unknown;
}

Verdict convert_integer(const Argument& from, const Parameter& to, Slot& slot) {
  const bool is_typed = from.kind == From::Scalar;
  switch (to.kind) {
    case To::Scalar:
      if (is_integer(to.dtype)) {
        const bool is_signed = is_signed_integer(to.dtype);
        return check_integer(from, to.size, is_signed, !is_signed);
      }
      if (to.dtype == DType::Bool) return from.bits[0] <= 1 ? Verdict::Fits : Verdict::TooLarge;
      if (is_typed) return Verdict::WrongKind;
      if (is_complex(to.dtype)) return store_complex(from, to.size, slot);
      return store_float(as_double(from), to.dtype, slot.bits);
    case To::Pointer:
      // A narrow integer here is a count in the wrong place.
      if (from.size != sizeof(void*)) return Verdict::WrongKind;
      return check_integer(from, to.size, false, true);
    case To::Integer: return check_integer(from, to.size, true, true);
    case To::Unknown:
      if (to.size > 8 || !std::has_single_bit(to.size)) return Verdict::WrongKind;
      return check_integer(from, to.size, true, true);
    case To::Struct: break;
  }
  return is_typed && from.size == to.size && may_be_a_number(to) ? Verdict::Fits
                                                                 : Verdict::WrongKind;
}

Verdict convert_real(const Argument& from, const Parameter& to, Slot& slot) {
  DType type = to.kind == To::Scalar ? to.dtype : DType::Unknown;
  // Two bytes could be either kind of half, so those are not guessed.
  if (to.kind == To::Unknown && to.size == 4) type = DType::Float32;
  if (to.kind == To::Unknown && to.size == 8) type = DType::Float64;
  if (is_complex(type)) return store_complex(from, to.size, slot);
  return is_floating(type) ? store_float(as_double(from), type, slot.bits) : Verdict::WrongKind;
}

bool takes_address(const Argument& from, const Parameter& to) {
  if (to.size != sizeof(void*)) return false;
  if (to.kind == To::Pointer) return elements_agree(from, to.dtype);
  if (to.kind == To::Scalar) return to.type_name.ends_with("ptr_t");
  return to.kind != To::Struct || to.type_name.empty();
}

bool takes_bytes(const Parameter& to) {
  // Halves and complex numbers are structs to a C++ caller.
  return to.kind == To::Struct || to.kind == To::Unknown ||
         (to.kind == To::Scalar &&
          (is_complex(to.dtype) || (is_floating(to.dtype) && to.size == 2)));
}

/// An input's value is not known yet, so no width but the parameter's own is sure to fit.
Verdict convert_symbol(const Argument& from, const Parameter& to, Slot& slot) {
  const SymbolState& symbol = state_of(*static_cast<const Symbol*>(from.data));
  slot = {{symbol.condition, 0}};
  const bool agrees = to.kind == To::Scalar ? to.dtype == symbol.dtype
                      : to.kind == To::Integer
                          ? is_integer(symbol.dtype) || symbol.dtype == DType::Bool
                          : to.kind != To::Pointer && may_be_a_number(to);
  return agrees && to.size == size_of(symbol.dtype) ? Verdict::Fits : Verdict::WrongKind;
}

std::string describe_argument(const Argument& from) {
  const std::string_view type = to_string(from.dtype);
  const std::string elements = from.dtype == DType::Unknown ? "" : fmt::format(" of {}", type);
  const auto integer = [&] {
    return is_negative(from) ? std::to_string(static_cast<std::int64_t>(from.bits[0]))
                             : std::to_string(from.bits[0]);
  };
  switch (from.kind) {
    case From::Scalar:
      return is_integer(from.dtype) ? fmt::format("the {} {}", type, integer())
                                    : fmt::format("a {}", type);
    case From::Address: return from.bits[0] == 0 ? "a null pointer" : "an address" + elements;
    case From::Buffer: return "a buffer" + elements;
    case From::Array: return "an array of " + to_string(array_in(from)->element);
    case From::Bytes: return fmt::format("a struct of {} bytes", from.size);
    case From::AnyInteger:
      if (from.dtype != DType::Float64) return "the integer " + integer();
      return fmt::format("the integer {:g}", as_double(from));
    case From::AnyFloat: return fmt::format("the floating-point number {}", as_double(from));
    case From::Symbol: return state_of(*static_cast<const Symbol*>(from.data)).describe();
    case From::AnyComplex: break;
  }
  return "a complex number";
}

[[noreturn]] void refuse_argument(Verdict verdict, const Argument& from, const Parameter& to,
                                  std::string_view kernel, std::size_t index) {
  const std::string subject =
      index == kNoPosition ? fmt::format("input '{}' ({})", kernel, to.describe())
                           : fmt::format("{}: argument {} ({})", kernel, index + 1, to.describe());
  if (verdict == Verdict::TooLarge) {
    fail<OverflowError>("{} cannot hold {}", subject, describe_argument(from));
  }
  if (verdict == Verdict::NotContiguous) {
    fail<ValueError>(
        "{} cannot take an array that is not contiguous in C order: pass a contiguous "
        "copy, or its address and strides",
        subject);
  }
  std::string advice;
  if (from.kind == From::Bytes && takes_bytes(to)) advice = fmt::format(": it takes {}", to.size);
  if (from.kind == From::Scalar && to.kind == To::Scalar) {
    advice = fmt::format(": convert it to {}", to_string(to.dtype));
  }
  if (from.kind == From::AnyFloat && to.size == 2 && takes_bytes(to)) {
    advice = ": pass a float16 or a bfloat16, whichever it is";
  }
  fail<TypeError>("{} cannot take {}{}", subject, describe_argument(from), advice);
}

}  // namespace

bool elements_agree(const Argument& from, DType wanted) {
  const DType given = from.dtype;
  // A pointer to bytes takes anything, and a change of sign is the caller's business.
  if (wanted == DType::Unknown || (is_integer(wanted) && size_of(wanted) == 1)) return true;
  if (given == DType::Unknown) {
    // An array's type may be one that no signature names, such as a float8.
    return !array_in(from) || array_in(from)->element.code == dlpack::TypeCode::Opaque;
  }
  if (is_integer(wanted)) return is_integer(given) && size_of(given) == size_of(wanted);
  return given == wanted || (given == DType::Complex64 && wanted == DType::Float32) ||
         (given == DType::Complex128 && wanted == DType::Float64);
}

const void* convert_argument(const Argument& from, const Parameter& to, Slot& slot,
                             std::string_view kernel, std::size_t index) {
  const auto verdict_of = [](bool fits) { return fits ? Verdict::Fits : Verdict::WrongKind; };
  Verdict verdict = Verdict::WrongKind;
  slot.bits[0] = from.bits[0];
  switch (from.kind) {
    case From::Buffer:
      if (const auto& buffer = *static_cast<const Buffer*>(from.data); !buffer.is_closed()) {
        slot.bits[0] = state_of(buffer).resident_address();
      } else {
        fail<StateError>("{}: argument {}: Buffer has been closed", kernel, index + 1);
      }
      [[fallthrough]];
    case From::Address: verdict = verdict_of(takes_address(from, to)); break;
    case From::Array:
      slot.bits[0] = array_in(from)->address;
      verdict = verdict_of(takes_address(from, to));
      if (verdict == Verdict::Fits && !array_in(from)->is_contiguous)
        verdict = Verdict::NotContiguous;
      break;
    case From::Scalar:
      slot.bits[1] = from.bits[1];
      if (to.kind == To::Scalar && from.dtype == to.dtype) return slot.bits;
      verdict = is_integer(from.dtype) || from.dtype == DType::Bool
                    ? convert_integer(from, to, slot)
                    : verdict_of(from.size == to.size && may_be_a_number(to) &&
                                 (to.kind == To::Struct || to.kind == To::Unknown));
      break;
    case From::Bytes:
      if (from.size == to.size && takes_bytes(to)) return from.data;
      break;
    case From::Symbol: verdict = convert_symbol(from, to, slot); break;
    case From::AnyInteger: verdict = convert_integer(from, to, slot); break;
    case From::AnyFloat: verdict = convert_real(from, to, slot); break;
    case From::AnyComplex:
      if (to.kind == To::Scalar ? is_complex(to.dtype) : takes_bytes(to) && may_be_a_number(to)) {
        verdict = store_complex(from, to.size, slot);
      }
      break;
  }
  if (verdict != Verdict::Fits) [[unlikely]] {
    refuse_argument(verdict, from, to, kernel, index);
  }
  return slot.bits;
}

std::vector<std::byte> pack_block(const Signature& signature, std::string_view kernel,
                                  std::span<const Argument> arguments) {
  const std::vector<Parameter>& parameters = signature.parameters;
  const PackedArguments packed{signature, kernel, arguments};
  std::size_t size = 0;
  for (const Parameter& p : parameters) size = std::max<std::size_t>(size, p.offset + p.size);
  std::vector<std::byte> block(size);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    std::memcpy(&block[parameters[i].offset], packed.pointers[i], parameters[i].size);
  }
  return block;
}

void refuse_argument_count(const Signature& signature, std::string_view kernel, std::size_t given) {
  const std::size_t wanted = signature.parameters.size();
  const std::string counts =
      fmt::format("the kernel takes {} argument{}, {} {} given", wanted, wanted == 1 ? "" : "s",
                  given, given == 1 ? "was" : "were");
  if (given > wanted)
    fail<TypeError>("{}: argument {} is too many: {}", kernel, wanted + 1, counts);
  fail<TypeError>("{}: argument {} ({}) is missing: {}", kernel, given + 1,
                  signature.parameters[given].describe(), counts);
}

}  // namespace detail

Argument Argument::scalar(DType type, const void* source) noexcept {
  // Loads of a fixed size, since a copy of a variable one stalls whatever reads it next.
  const auto read = [&]<class Signed>(Signed value, std::size_t offset = 0) -> std::uint64_t {
    std::memcpy(&value, static_cast<const char*>(source) + offset, sizeof value);
    if (is_signed_integer(type)) return std::int64_t{value};
    return static_cast<std::make_unsigned_t<Signed>>(value);
  };
  switch (size_of(type)) {
    case 1: return {Kind::Scalar, type, read(std::int8_t{})};
    case 2: return {Kind::Scalar, type, read(std::int16_t{})};
    case 4: return {Kind::Scalar, type, read(std::int32_t{})};
    case 8: return {Kind::Scalar, type, read(std::int64_t{})};
    case 16: return {Kind::Scalar, type, read(std::int64_t{}), read(std::int64_t{}, 8)};
    default: return {Kind::Scalar, type, 0};
  }
}

std::vector<std::byte> pack_arguments(const Signature& signature, Arguments arguments) {
  const std::string name = signature.name();
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.size == 0) {
      detail::fail<StateError>("{}: its layout is not known until its code is loaded", name);
    }
  }
  return detail::pack_block(signature, name, arguments.list);
}

}  // namespace cupola
