#include "launch/packing.hpp"

#include <cstring>

#include <cupola/launch/launch.hpp>

#include "code/signature/type_names.hpp"
#include "core/failure.hpp"
#include "core/numbers.hpp"
#include "launch/view_arguments.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {
namespace {

using From = Argument::Kind;
using To = Parameter::Kind;

enum class Verdict { Fits, WrongKind, Inexact, TooLarge, NotContiguous, Misaligned, TypeUnknown };

Verdict fits_if(bool condition) { return condition ? Verdict::Fits : Verdict::WrongKind; }

bool is_number(const Argument& from) {
  return from.kind == From::Scalar || from.kind == From::AnyInteger ||
         from.kind == From::AnyFloat || from.kind == From::AnyComplex;
}

bool is_whole_number(const Argument& from) {
  return from.kind == From::AnyInteger ||
         (from.kind == From::Scalar && (is_integer(from.dtype) || from.dtype == DType::Bool));
}

/// Halves, FP8 and complex numbers are structs to the compiler.
bool is_struct_in_cxx(DType type) {
  return is_complex(type) || (is_floating(type) && size_of(type) < 4);
}

/// Whether the code gives no name that could rule a type out.
bool is_nameless(const Parameter& to) {
  return to.type_name.empty() || may_be_an_alias(to.type_name);
}

Verdict convert_number(const Argument& from, DType type, void* destination) {
  const bool is_typed = from.kind == From::Scalar;
  // Unlike a typed number, a plain one is judged by its kind: 2.0 for an int is a slip.
  if (!is_typed && !is_complex(type) &&
      (from.kind == From::AnyComplex || (from.kind == From::AnyFloat && !is_floating(type)))) {
    return Verdict::WrongKind;
  }
  // So is one 16-bit float for the other: the kernel's arrays are then likely to be mixed up too.
  if (is_floating(from.dtype) && is_floating(type) && from.dtype != type &&
      from.size == size_of(type)) {
    return Verdict::WrongKind;
  }
  switch (store_number(load_number(from.dtype, from.bits), type, destination)) {
    case Stored::Exactly: return Verdict::Fits;
    case Stored::Rounded: return is_typed ? Verdict::Inexact : Verdict::Fits;
    case Stored::NotAtAll: return Verdict::Inexact;
    case Stored::OutOfRange: break;
  }
  return Verdict::TooLarge;
}

Verdict convert_to_either_sign(const Argument& from, std::size_t size, Slot& slot) {
  if (size > 8 || !std::has_single_bit(size)) return Verdict::WrongKind;
  return convert_number(from, integer_dtype(size, load_number(from.dtype, from.bits).real < 0),
                        slot.bits);
}

/// Where only the size is known, the number's own type has to stand for the parameter's.
Verdict convert_to_size(const Argument& from, const Parameter& to, Slot& slot) {
  const bool may_be_an_integer = to.kind == To::Unknown && to.size <= 8;
  const bool may_be_this = is_whole_number(from) ? may_be_an_integer  // An enum has a name.
                           : to.kind == To::Unknown
                               ? is_nameless(to)
                               : is_nameless(to) && is_struct_in_cxx(from.dtype);
  if (!may_be_this) {
    const bool may_be_a_half = from.kind != From::Scalar && is_nameless(to) && to.size <= 2;
    return may_be_a_half ? Verdict::TypeUnknown : Verdict::WrongKind;
  }
  if (from.has_default_type && is_whole_number(from))
    return convert_to_either_sign(from, to.size, slot);
  if ((from.kind != From::Scalar && !from.has_default_type) || from.size != to.size)
    return Verdict::TypeUnknown;
  slot = {{from.bits[0], from.bits[1]}};
  return Verdict::Fits;
}

/// `float2` and `double2` are also CUDA's complex numbers.
DType complex_type_of(const Parameter& to) {
  if (to.kind != To::Vector || to.lanes != 2) return DType::Unknown;
  return to.dtype == DType::Float32   ? DType::Complex64
         : to.dtype == DType::Float64 ? DType::Complex128
                                      : DType::Unknown;
}

Verdict convert_scalar(const Argument& from, const Parameter& to, Slot& slot) {
  switch (to.kind) {
    case To::Scalar: return convert_number(from, to.dtype, slot.bits);
    case To::Integer:
      // An 8-byte one may be a pointer, which no floating-point number is.
      return is_whole_number(from) ? convert_to_either_sign(from, to.size, slot)
                                   : Verdict::WrongKind;
    case To::Pointer:
      // A narrow integer here is a count in the wrong place.
      if (!is_whole_number(from) || from.size != sizeof(void*)) return Verdict::WrongKind;
      return convert_number(from, DType::UInt64, slot.bits);
    case To::Vector:
      if (!is_complex(from.dtype) || complex_type_of(to) == DType::Unknown)
        return Verdict::WrongKind;
      return convert_number(from, complex_type_of(to), slot.bits);
    case To::Unknown:
    case To::Struct: return convert_to_size(from, to, slot);
    case To::View: break;
  }
  return Verdict::WrongKind;
}

Verdict convert_tuple(const Argument& from, const Parameter& to, Slot& slot) {
  const std::span components{static_cast<const Argument*>(from.data), from.size};
  if (to.kind != To::Vector) {
    const bool is_open = (to.kind == To::Unknown || to.kind == To::Struct) && is_nameless(to);
    return is_open ? Verdict::TypeUnknown : Verdict::WrongKind;
  }
  const bool is_short_dim3 = to.type_name == "dim3" && !components.empty() && components.size() < 3;
  if (components.size() != to.lanes && !is_short_dim3) return Verdict::WrongKind;
  for (std::size_t lane = 0; lane < to.lanes; ++lane) {
    const Argument component = lane < components.size() ? components[lane] : Argument{1};
    if (!is_number(component)) return Verdict::WrongKind;
    void* place = reinterpret_cast<std::byte*>(slot.bits) + lane * size_of(to.dtype);
    if (const Verdict verdict = convert_number(component, to.dtype, place);
        verdict != Verdict::Fits)
      return verdict;
  }
  return Verdict::Fits;
}

bool takes_address(const Argument& from, const Parameter& to) {
  if (to.size != sizeof(void*)) return false;
  switch (to.kind) {
    case To::Pointer: return elements_agree(from, to.dtype);
    case To::Scalar: return from.has_default_type && is_integer(to.dtype);
    case To::Integer:
    case To::Unknown:
    case To::Struct: return is_nameless(to);
    case To::Vector:
    case To::View: break;
  }
  return false;
}

/// CUDA aligns vectors of two and four to their size, and a load that is not aligned is a fault.
std::size_t alignment_of_pointee(const Parameter& to) {
  return to.lanes % 2 == 0 ? std::min<std::size_t>(16, size_of(to.dtype) * to.lanes) : 1;
}

Verdict convert_array(const ArrayRef& array, const Argument& from, const Parameter& to) {
  if (!takes_address(from, to)) return Verdict::WrongKind;
  if (!array.is_contiguous) return Verdict::NotContiguous;
  return array.address % alignment_of_pointee(to) == 0 ? Verdict::Fits : Verdict::Misaligned;
}

bool takes_bytes(const Argument& from, const Parameter& to) {
  if (to.kind == To::Struct || to.kind == To::Unknown || to.kind == To::View) return true;
  if (to.kind != To::Vector && (to.kind != To::Scalar || !is_struct_in_cxx(to.dtype))) return false;
  const bool is_raw = from.dtype == DType::Unknown && !from.is_mixed;
  return is_raw || component_of(from.dtype) == component_of(to.dtype);
}

/// The compiler knows a texture as an `unsigned long long`, and a tensor map as any struct.
bool takes_resource(const ResourceState& from, const Parameter& to) {
  if (to.size != from.size) return false;
  if (to.kind == To::Unknown) return true;
  if (from.size > sizeof(std::uint64_t)) return to.kind == To::Struct;
  return to.kind == To::Integer || (to.kind == To::Scalar && to.dtype == DType::UInt64);
}

/// An input's value is not known yet, so no width but the parameter's own is sure to fit.
Verdict convert_symbol(const Argument& from, const Parameter& to, Slot& slot) {
  const SymbolState& symbol = state_of(*static_cast<const Symbol*>(from.data));
  slot = {{symbol.condition, 0}};
  const bool agrees = to.kind == To::Scalar ? to.dtype == symbol.dtype
                      : to.kind == To::Integer
                          ? is_integer(symbol.dtype) || symbol.dtype == DType::Bool
                      : to.kind == To::Vector ? complex_type_of(to) == symbol.dtype
                      : to.kind == To::Struct
                          ? is_nameless(to) && is_struct_in_cxx(symbol.dtype)
                          : to.kind == To::Unknown && (is_nameless(to) || is_integer(symbol.dtype));
  return fits_if(agrees && to.size == size_of(symbol.dtype));
}

std::string describe_number(const Argument& from) {
  if (is_complex(from.dtype))
    return from.kind == From::Scalar ? fmt::format("a {}", to_string(from.dtype))
                                     : "a complex number";
  const long double value = load_number(from.dtype, from.bits).real;
  const std::string digits = is_floating(from.dtype) ? fmt::format("{}", static_cast<double>(value))
                                                     : fmt::format("{:.0f}", value);
  const std::string_view type = from.kind == From::Scalar     ? to_string(from.dtype)
                                : from.kind == From::AnyFloat ? "floating-point number"
                                                              : "integer";
  return fmt::format("the {} {}", type, digits);
}

std::string subject_of(const Parameter& to, std::string_view kernel, std::size_t index) {
  return index == kNoPosition
             ? fmt::format("input '{}' ({})", kernel, to.describe())
             : fmt::format("{}: argument {} ({})", kernel, index + 1, to.describe());
}

std::string cure_for(Verdict verdict, const Argument& from, const Parameter& to) {
  if (verdict == Verdict::TypeUnknown) {
    return ": the code gives only its size, so pass a typed scalar of that size, such as "
           "numpy.float32(2), or declare the types, as in get_kernel(name, signature=\"float, "
           "float*, int\")";
  }
  if (verdict == Verdict::Inexact)
    return fmt::format(", whose value would change: convert it to {}", to_string(to.dtype));
  if (from.kind == From::Scalar && to.kind == To::Scalar)
    return fmt::format(": convert it to {}", to_string(to.dtype));
  if (from.kind == From::Bytes && takes_bytes(from, to))
    return fmt::format(": it takes {}", to.size);
  if (const ResourceState* resource = resource_in(from)) {
    return resource->size > sizeof(std::uint64_t)
               ? ": declare the parameter as const __grid_constant__ CUtensorMap"
               : ": declare the parameter as cudaTextureObject_t or cudaSurfaceObject_t";
  }
  if (to.kind == To::Vector)
    return fmt::format(": pass {} numbers of {}, as a tuple or a struct", to.lanes,
                       to_string(to.dtype));
  if (to.kind == To::Pointer && to.lanes > 1 && from.dtype != DType::Unknown) {
    return fmt::format(": its components are {}, so view the memory as that", to_string(to.dtype));
  }
  if (to.kind == To::Scalar && to.size == sizeof(void*) && is_integer(to.dtype) &&
      (buffer_in(from) || array_in(from))) {
    return ": if it is an address, pass that as an integer";
  }
  return {};
}

[[noreturn]] void refuse_argument(Verdict verdict, const Argument& from, const Parameter& to,
                                  std::string_view kernel, std::size_t index) {
  const std::string subject = subject_of(to, kernel, index);
  if (verdict == Verdict::TooLarge)
    fail<OverflowError>("{} cannot hold {}", subject, describe_argument(from));
  if (verdict == Verdict::NotContiguous) {
    fail<ValueError>(
        "{} cannot take an array that is not contiguous in C order: pass a contiguous "
        "copy, or make the parameter a cuda::std::mdspan with layout_stride",
        subject);
  }
  if (verdict == Verdict::Misaligned) {
    fail<ValueError>(
        "{} cannot take an array that does not start at a multiple of {} bytes: pass a copy",
        subject, alignment_of_pointee(to));
  }
  fail<TypeError>("{} cannot take {}{}", subject, describe_argument(from),
                  cure_for(verdict, from, to));
}

std::uintptr_t address_in(const Argument& from, std::string_view kernel, std::size_t index) {
  const Buffer* buffer = buffer_in(from);
  if (!buffer) return array_in(from) ? array_in(from)->address : from.bits[0];
  if (buffer->is_closed())
    fail<StateError>("{}: argument {}: Buffer has been closed", kernel, index + 1);
  return state_of(*buffer).resident_address();
}

}  // namespace

std::string describe_argument(const Argument& from) {
  const std::string elements =
      from.dtype == DType::Unknown ? "" : fmt::format(" of {}", to_string(from.dtype));
  switch (from.kind) {
    case From::Address: return from.bits[0] == 0 ? "a null pointer" : "an address" + elements;
    case From::Buffer: return "a buffer" + elements;
    case From::Array: return "an array of " + to_string(array_in(from)->element);
    case From::Bytes:
      return fmt::format("a struct of {} bytes{}", from.size,
                         from.is_mixed ? " of mixed types" : elements);
    case From::Symbol: return state_of(*static_cast<const Symbol*>(from.data)).describe();
    case From::Resource: return fmt::format("a {}", resource_in(from)->noun);
    case From::Tuple: {
      std::vector<std::string> parts;
      parts.reserve(from.size);
      for (std::size_t i = 0; i < from.size; ++i)
        parts.push_back(describe_argument(static_cast<const Argument*>(from.data)[i]));
      return fmt::format("a tuple of {} ({})", from.size, join(parts));
    }
    case From::Scalar:
    case From::AnyInteger:
    case From::AnyFloat:
    case From::AnyComplex: break;
  }
  return describe_number(from);
}

bool elements_agree(const Argument& from, DType wanted) {
  const DType given = from.dtype;
  // A pointer to bytes takes anything, and a change of sign is the caller's business.
  if (wanted == DType::Unknown || (is_integer(wanted) && size_of(wanted) == 1)) return true;
  if (given == DType::Unknown) {
    // An array's type may be one that no signature names, such as a float4_e2m1fn.
    return !array_in(from) || array_in(from)->element.code == dlpack::TypeCode::Opaque;
  }
  if (is_integer(wanted)) return is_integer(given) && size_of(given) == size_of(wanted);
  return given == wanted || component_of(given) == wanted ||
         (from.kind != From::Array && given == component_of(wanted));  // Such as C++'s float2.
}

const void* convert_argument(const Argument& from, const Parameter& to, Slot& slot,
                             std::string_view kernel, std::size_t index) {
  Verdict verdict = Verdict::WrongKind;
  switch (from.kind) {
    case From::Buffer:
    case From::Address:
    case From::Array:
      slot.bits[0] = address_in(from, kernel, index);
      verdict = array_in(from) ? convert_array(*array_in(from), from, to)
                               : fits_if(takes_address(from, to));
      break;
    case From::Scalar:
      if (to.kind == To::Scalar && from.dtype == to.dtype) return from.bits;
      [[fallthrough]];
    case From::AnyInteger:
    case From::AnyFloat:
    case From::AnyComplex: verdict = convert_scalar(from, to, slot); break;
    case From::Bytes:
      if (from.size == to.size && takes_bytes(from, to)) return from.data;
      break;
    case From::Resource:
      if (!takes_resource(*resource_in(from), to)) break;
      for (const Buffer& buffer : resource_in(from)->buffers) state_of(buffer).resident_address();
      return resource_in(from)->value.data();
    case From::Tuple: verdict = convert_tuple(from, to, slot); break;
    case From::Symbol: verdict = convert_symbol(from, to, slot); break;
  }
  if (verdict != Verdict::Fits) [[unlikely]] {
    refuse_argument(verdict, from, to, kernel, index);
  }
  return slot.bits;
}

const void* PackedArguments::convert(const Argument& from, const Parameter& to, Slot& slot,
                                     std::string_view kernel, std::size_t index) {
  const void* bytes = nullptr;
  if (to.kind == To::View && (buffer_in(from) || array_in(from)) &&
      elements_agree(from, to.dtype)) {
    const auto subject = [&] { return subject_of(to, kernel, index); };
    bytes =
        views_.emplace_front(pack_view(from, address_in(from, kernel, index), to, subject)).data();
  } else {
    bytes = convert_argument(from, to, slot, kernel, index);
  }
  if (!input) input = input_in(from);
  return bytes;
}

void pack_block(const Signature& signature, std::string_view kernel,
                std::span<const Argument> arguments, ArgumentBlock& block) {
  const std::vector<Parameter>& parameters = signature.parameters;
  const PackedArguments packed{signature, kernel, arguments};
  std::size_t size = 0;
  for (const Parameter& p : parameters) size = std::max<std::size_t>(size, p.offset + p.size);
  block.grow_to(size);
  std::byte* const start = block.begin();
  for (std::size_t i = 0; const Parameter& p : parameters)
    copy_argument(start + p.offset, packed.pointers[i++], p.size);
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
    default: return {Kind::Scalar, type, std::uint64_t{0}};
  }
}

std::vector<std::byte> pack_arguments(const Signature& signature, Arguments arguments) {
  const std::string name = signature.name();
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.size == 0) {
      detail::fail<StateError>("{}: its layout is not known until its code is loaded", name);
    }
  }
  detail::ArgumentBlock block;
  detail::pack_block(signature, name, arguments.list, block);
  return {block.begin(), block.end()};
}

}  // namespace cupola
