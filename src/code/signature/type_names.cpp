#include "code/signature/type_names.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {
namespace {

using Kind = Parameter::Kind;

constexpr std::array<std::string_view, 8> kQualifiers{
    "const",    "volatile", "__restrict__", "__restrict",
    "restrict", "struct",   "typename",     "__grid_constant__"};
constexpr std::array<std::string_view, 10> kBuiltinWords{
    "void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double"};

constexpr std::pair<std::string_view, DType> kKnownTypes[] = {
    {"bool", DType::Bool},
    {"float", DType::Float32},
    {"double", DType::Float64},
    {"__half", DType::Float16},
    {"half", DType::Float16},
    {"__nv_bfloat16", DType::BFloat16},
    {"nv_bfloat16", DType::BFloat16},
    {"int8_t", DType::Int8},
    {"int16_t", DType::Int16},
    {"int32_t", DType::Int32},
    {"int64_t", DType::Int64},
    {"ptrdiff_t", DType::Int64},
    {"intptr_t", DType::Int64},
    {"uint8_t", DType::UInt8},
    {"uint16_t", DType::UInt16},
    {"uint32_t", DType::UInt32},
    {"uint64_t", DType::UInt64},
    {"size_t", DType::UInt64},
    {"uintptr_t", DType::UInt64},
    {"complex<float>", DType::Complex64},
    {"complex<double>", DType::Complex128},
};

int bracket_step(char c) {
  return std::string_view{"(<[{"}.find(c) != std::string_view::npos   ? 1
         : std::string_view{")>]}"}.find(c) != std::string_view::npos ? -1
                                                                      : 0;
}

/// The type of "unsigned long const" and the like; `Unknown` for anything else.
DType dtype_named(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trimmed(text)).empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(word.size());
    if (std::ranges::count(kQualifiers, word) == 0) words.push_back(word);
  }
  if (words.size() == 1) {
    std::string_view name = words[0];
    for (const std::string_view library : {"std::", "cuda::std::", "thrust::"}) {
      if (name.starts_with(library)) name.remove_prefix(name.rfind("::", name.find('<')) + 2);
    }
    for (const auto& [known, dtype] : kKnownTypes) {
      if (name == known) return dtype;
    }
  }
  const auto count = [&](std::string_view word) { return std::ranges::count(words, word); };
  const auto signs = count("signed") + count("unsigned");
  const auto integer_words = signs + count("char") + count("short") + count("int") + count("long");
  // A plain char has the sign of the host's, and is used for both.
  if (words.empty() || integer_words != std::ssize(words) || (count("char") && !signs)) {
    return DType::Unknown;
  }
  const std::size_t size = count("char") ? 1 : count("short") ? 2 : count("long") ? 8 : 4;
  return integer_dtype(size, count("unsigned") == 0);
}

/// What `type` alone says, with no size.
Parameter parameter_named(std::string_view type) {
  int depth = 0;
  std::vector<std::size_t> stars;
  for (std::size_t at = 0; at < type.size(); ++at) {
    if (depth == 0 && (type[at] == '*' || type.substr(at, 2) == "(*")) stars.push_back(at);
    depth += bracket_step(type[at]);
  }
  if (!stars.empty()) {
    const bool is_plain = stars.size() == 1 && type[stars[0]] == '*';
    return {Kind::Pointer, is_plain ? dtype_named(type.substr(0, stars[0])) : DType::Unknown};
  }
  const DType dtype = dtype_named(type);
  return {dtype == DType::Unknown ? Kind::Unknown : Kind::Scalar, dtype};
}

bool agrees(const Parameter& known, const Parameter& named) {
  const bool is_pointer = named.kind == Kind::Pointer;
  if (known.size != 0 && known.size != (is_pointer ? sizeof(void*) : size_of(named.dtype))) {
    return false;
  }
  const bool is_integral = is_pointer || is_integer(named.dtype) || named.dtype == DType::Bool;
  switch (known.kind) {
    case Kind::Unknown: return true;
    case Kind::Integer:
    case Kind::Pointer: return is_integral;
    case Kind::Scalar: return !is_pointer && known.dtype == named.dtype;
    case Kind::Struct: return !is_integral;  // Halves and complex numbers are structs to PTX.
  }
  return false;
}

/// The name with its return type, and the parameter list.
std::pair<std::string_view, std::optional<std::string_view>> split_function(std::string_view text) {
  int depth = 0;
  for (std::size_t at = text.size(); text.ends_with(')') && at-- > 0;) {
    depth += (text[at] == ')') - (text[at] == '(');
    if (depth == 0) return {text.substr(0, at), text.substr(at + 1, text.size() - at - 2)};
  }
  return {text, std::nullopt};
}

}  // namespace

std::vector<std::string_view> split_parameters(std::string_view list) {
  std::vector<std::string_view> parts;
  list = trimmed(list);
  if (list.empty() || list == "void") return parts;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || (list[at] == ',' && depth == 0)) {
      parts.push_back(trimmed(list.substr(start, at - start)));
      start = at + 1;
    } else {
      depth += bracket_step(list[at]);
    }
  }
  return parts;
}

bool is_type_keyword(std::string_view word) {
  return std::ranges::count(kBuiltinWords, word) + std::ranges::count(kQualifiers, word) > 0;
}

Signature signature_from_symbol(std::string symbol) {
  Signature signature{std::move(symbol), {}};
  const std::string text = demangle(signature.symbol);
  for (const std::string_view type : split_parameters(split_function(text).second.value_or(""))) {
    signature.parameters.push_back({.type_name = std::string{type}});
  }
  return signature;
}

void apply_type_names(Signature& signature) {
  std::vector<Parameter>& parameters = signature.parameters;
  if (auto mangled = signature_from_symbol(signature.symbol).parameters;
      mangled.size() == parameters.size()) {
    for (std::size_t i = 0; i < mangled.size(); ++i) {
      parameters[i].type_name = std::move(mangled[i].type_name);
    }
  }
  for (Parameter& parameter : parameters) {
    const Parameter named = parameter_named(parameter.type_name);
    if (named.kind == Kind::Unknown) continue;
    if (agrees(parameter, named)) {
      parameter.kind = named.kind;
      parameter.dtype = named.dtype;
    } else {
      parameter.type_name.clear();
    }
  }
}

}  // namespace detail

std::string Parameter::describe() const {
  if (!type_name.empty()) return type_name;
  switch (kind) {
    case Kind::Scalar: return std::string{to_string(dtype)};
    case Kind::Pointer: return "pointer";
    case Kind::Integer: return fmt::format("{}-byte integer", size);
    case Kind::Struct: return fmt::format("{}-byte struct", size);
    case Kind::Unknown: break;
  }
  return fmt::format("{} bytes", size);
}

std::string Signature::name() const {
  const std::string text = detail::demangle(symbol);
  std::string_view name = detail::split_function(text).first;
  if (name.starts_with("void ")) name.remove_prefix(5);
  return std::string{name};
}

std::string Signature::describe() const {
  std::vector<std::string> types;
  types.reserve(parameters.size());
  for (const Parameter& parameter : parameters) types.push_back(parameter.describe());
  return fmt::format("{}({})", name(), detail::join(types));
}

}  // namespace cupola
