#include "code/signature/type_names.hpp"

#include <algorithm>
#include <charconv>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {
namespace {

using Kind = Parameter::Kind;

int bracket_step(char c) {
  return std::string_view{"(<[{"}.find(c) != std::string_view::npos   ? 1
         : std::string_view{")>]}"}.find(c) != std::string_view::npos ? -1
                                                                      : 0;
}

/// Where `part` first stands outside all brackets, or `npos`.
std::size_t find_unbracketed(std::string_view text, std::string_view part) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); depth += bracket_step(text[at++])) {
    if (depth == 0 && text.substr(at).starts_with(part)) return at;
  }
  return text.npos;
}

/// The demangler writes qualifiers last.
std::string_view unqualified(std::string_view type) {
  for (const std::string_view qualifier : {" restrict", " volatile", " const"}) {
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
  }
  return type;
}

/// The arguments of `type`, if it is an instance of the template `name`; otherwise none.
std::vector<std::string_view> template_arguments(std::string_view type, std::string_view name) {
  if (!type.starts_with(name) || !type.ends_with('>') || type[name.size()] != '<') return {};
  return split_parameters(type.substr(name.size() + 1, type.size() - name.size() - 2));
}

std::int64_t extent_in(std::string_view number) {
  std::uint64_t extent = 0;
  std::from_chars(number.data(), number.data() + number.size(), extent);
  return static_cast<std::int64_t>(extent);  // dynamic_extent is all ones.
}

Parameter view_of(std::string_view element_name, ViewType view) {
  element_name = unqualified(element_name);
  const bool is_byte = element_name == "char" || element_name == "cuda::std::byte";
  const Element element = is_byte ? Element{DType::UInt8} : element_named(element_name);
  std::size_t numbers = std::ranges::count(view.extents, ViewType::kDynamic);
  if (view.order == ViewType::Order::Strided) numbers += view.extents.size();
  const std::size_t words = 1 + (numbers * size_of(view.index_type) + 7) / 8;
  return {.kind = Kind::View,
          .dtype = element.dtype,
          .size = static_cast<std::uint32_t>(8 * words),
          .lanes = element.lanes,
          .view = std::move(view)};
}

std::optional<Parameter> view_named(std::string_view type) {
  if (const auto span = template_arguments(type, "cuda::std::span"); span.size() == 2) {
    return view_of(span[0], {.is_span = true, .extents = {extent_in(span[1])}});
  }
  const auto mdspan = template_arguments(type, "cuda::std::mdspan");
  if (mdspan.size() != 4 || !mdspan[3].starts_with("cuda::std::default_accessor<")) return {};
  const auto extents = template_arguments(mdspan[1], "cuda::std::extents");
  constexpr std::string_view kLayouts[] = {"cuda::std::layout_right", "cuda::std::layout_left",
                                           "cuda::std::layout_stride"};
  const auto* layout = std::ranges::find(kLayouts, mdspan[2]);
  if (extents.empty() || layout == std::end(kLayouts)) return {};

  ViewType view{.order = static_cast<ViewType::Order>(layout - kLayouts),
                .index_type = element_named(extents[0]).dtype};
  if (!is_integer(view.index_type)) return {};
  for (std::size_t i = 1; i < extents.size(); ++i) view.extents.push_back(extent_in(extents[i]));
  return view_of(mdspan[0], std::move(view));
}

/// What `type` alone says. The kind is `Unknown` for a user's own struct or enum.
Parameter parameter_named(std::string_view type) {
  type = unqualified(type);
  std::optional<std::string_view> pointee;
  if (type.ends_with('*') || type.ends_with('&')) {
    pointee = type.substr(0, type.size() - 1);
  } else if (const std::size_t star = find_unbracketed(type, " (*"); star != type.npos) {
    pointee = type.ends_with(']') ? type.substr(0, star) : "";  // To an array, or to a function.
  }
  const Element element = element_named(unqualified(pointee.value_or(type)));
  if (pointee) return {Kind::Pointer, element.dtype, 0, sizeof(void*), {}, element.lanes};
  if (element.dtype == DType::Unknown) return view_named(type).value_or(Parameter{});
  return {.kind = element.lanes == 1 ? Kind::Scalar : Kind::Vector,
          .dtype = element.dtype,
          .size = static_cast<std::uint32_t>(element.size()),
          .lanes = element.lanes};
}

/// Whether the code's layout allows a parameter to be of the type `named`.
bool allows(const Parameter& known, const Parameter& named) {
  if (known.size != 0 && known.size != named.size) return false;
  switch (known.kind) {
    case Kind::Unknown:
    case Kind::Struct: return true;
    case Kind::Integer:
    case Kind::Pointer:
      return named.kind == Kind::Pointer || is_integer(named.dtype) || named.dtype == DType::Bool;
    case Kind::Scalar:
    case Kind::Vector:
    case Kind::View: break;
  }
  return known.kind == named.kind && known.dtype == named.dtype;
}

void take_type(Parameter& parameter, Parameter named) {
  named.offset = parameter.offset;
  named.type_name = std::move(parameter.type_name);
  parameter = std::move(named);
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

/// The compiler's name for a number that a user calls `name`; any other name stays as it is.
std::string compilers_name_for(std::string_view name) {
  if (name.starts_with("std::") && name.ends_with("_t")) name.remove_prefix(5);
  if (name == "signed int" || name == "signed") return "int";
  if (name.ends_with(" int") && name != "unsigned int") name.remove_suffix(4);
  // clang-format off
  constexpr std::pair<std::string_view, std::string_view> kTypedefs[] = {
      {"unsigned", "unsigned int"}, {"size_t", "unsigned long"}, {"uintptr_t", "unsigned long"},
      {"ptrdiff_t", "long"}, {"intptr_t", "long"}, {"half", "__half"}, {"half2", "__half2"},
      {"nv_bfloat16", "__nv_bfloat16"}, {"nv_bfloat162", "__nv_bfloat162"},
      {"cuComplex", "float2"}, {"cuFloatComplex", "float2"}, {"cuDoubleComplex", "double2"}};
  // clang-format on
  for (const auto& [alias, meaning] : kTypedefs) {
    if (name == alias) return std::string{meaning};
  }
  // NumPy's names, and those of <cstdint>.
  const auto dtype = parse_dtype(name.ends_with("_t") ? name.substr(0, name.size() - 2) : name);
  return std::string{dtype ? info_of(*dtype).cxx_name : name};
}

/// From a declaration such as "const size_t* __restrict__ counts".
std::string compilers_spelling_of(std::string_view declaration) {
  const std::size_t stars = std::ranges::count(declaration, '*');
  std::string_view rest = declaration.substr(0, declaration.find('*'));
  std::vector<std::string_view> words;
  while (!(rest = trimmed(rest)).empty()) {
    const std::string_view word = rest.substr(0, find_unbracketed(rest, " "));
    rest.remove_prefix(word.size());
    if (word != "const" && word != "volatile" && word != "__grid_constant__") words.push_back(word);
  }
  std::string type = compilers_name_for(join(words, " "));
  if (words.size() > 1 && stars == 0 && element_named(type).dtype == DType::Unknown) {
    words.pop_back();  // The parameter's own name.
    type = compilers_name_for(join(words, " "));
  }
  return type.append(stars, '*');
}

}  // namespace

std::string without_version(std::string type) {
  constexpr std::string_view kLibrary = "cuda::std::";
  for (std::size_t at = 0; (at = type.find("cuda::std::__", at)) != type.npos;) {
    const std::size_t end = type.find_first_not_of("0123456789", (at += kLibrary.size()) + 2);
    if (end != type.npos && type.compare(end, 2, "::") == 0) type.erase(at, end + 2 - at);
  }
  return type;
}

std::vector<std::string_view> split_parameters(std::string_view list) {
  std::vector<std::string_view> parts;
  list = trimmed(list);
  if (list.empty() || list == "void") return parts;
  while (true) {
    const std::size_t comma = find_unbracketed(list, ",");
    parts.push_back(trimmed(list.substr(0, comma)));
    if (comma == list.npos) return parts;
    list.remove_prefix(comma + 1);
  }
}

std::optional<std::vector<std::string_view>> parameter_types_in(std::string_view text) {
  const auto list = split_function(text).second;
  return list ? std::optional{split_parameters(*list)} : std::nullopt;
}

bool may_be_an_alias(std::string_view type) {
  // Even "Config::real" may be a typedef, if Config is the template's argument.
  return find_unbracketed(type, "::") != type.npos || type.starts_with("decltype");
}

void apply_type_name(Parameter& parameter) {
  parameter.type_name = without_version(std::move(parameter.type_name));
  Parameter named = parameter_named(parameter.type_name);
  // Files of the first release hold types under names that are no compiler's.
  const bool says_less = parameter.kind == Kind::Pointer && named.dtype == DType::Unknown;
  if (named.kind != Kind::Unknown && !says_less && allows(parameter, named)) {
    take_type(parameter, std::move(named));
  } else if (parameter.type_name == "char" && parameter.kind == Kind::Unknown) {
    parameter.kind = Kind::Integer;  // Its sign is the host's.
    parameter.size = 1;
  }
}

void apply_mangled_types(Signature& signature) {
  const std::string text = demangle(signature.symbol);
  const auto types = parameter_types_in(text);
  if (!types || types->size() != signature.parameters.size()) return;
  for (std::size_t i = 0; i < types->size(); ++i) {
    Parameter& parameter = signature.parameters[i];
    if (parameter.type_name.empty()) parameter.type_name = (*types)[i];
    apply_type_name(parameter);
  }
}

void declare_types(Signature& signature, std::string_view list) {
  const std::vector<std::string_view> declarations = split_parameters(list);
  if (declarations.size() != signature.parameters.size()) {
    fail<ValueError>("the signature has {} types, but the kernel is {}", declarations.size(),
                     signature.describe());
  }
  for (std::size_t i = 0; i < declarations.size(); ++i) {
    Parameter& parameter = signature.parameters[i];
    const std::string type = compilers_spelling_of(declarations[i]);
    Parameter named = parameter_named(type);
    if (named.kind == Kind::Unknown) {
      named = type == "char" ? Parameter{.kind = Kind::Integer, .size = 1}
                             : Parameter{.kind = Kind::Struct, .size = parameter.size};
    }
    const bool is_number = parameter.kind == Kind::Integer || parameter.kind == Kind::Scalar;
    if (named.size != parameter.size || (is_number && named.kind == Kind::Struct) ||
        (named.kind != Kind::Integer && !allows(parameter, named))) {
      fail<ValueError>("{}: parameter {} ({}) cannot be declared as '{}'", signature.name(), i + 1,
                       parameter.describe(), declarations[i]);
    }
    parameter.type_name = type;
    take_type(parameter, std::move(named));
  }
}

}  // namespace detail

std::string Parameter::describe() const {
  if (!type_name.empty()) return type_name;
  switch (kind) {
    case Kind::Scalar: return std::string{to_string(dtype)};
    case Kind::Pointer: return "pointer";
    case Kind::Integer: return fmt::format("{}-byte integer", size);
    case Kind::Struct:
    case Kind::Vector:
    case Kind::View: return fmt::format("{}-byte struct", size);
    case Kind::Unknown: break;
  }
  return fmt::format("{} bytes of unknown type", size);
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
