#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_set>

#include "code/compile/source_text.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"

namespace cupola::detail {
namespace {

constexpr std::uint32_t kLargestParameter = 1 << 16;

std::uint32_t number_in(std::string_view word) {
  std::uint32_t value = 0;
  std::from_chars(word.data(), word.data() + word.size(), value);
  return value <= kLargestParameter ? value : 0;
}

struct PtxParameter {
  Parameter parameter;
  std::uint32_t alignment = 0;
  std::string_view name;
};

/// Reads ".param .u64 .ptr .align 1 name" or ".param .align 8 .b8 name[16]".
std::optional<PtxParameter> read_ptx_parameter(std::string_view text) {
  using Kind = Parameter::Kind;
  PtxParameter result;
  Parameter& parameter = result.parameter;
  while ((text = trimmed(text)).starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view word = take_word(text);
    const std::uint32_t bits = word.empty() ? 0 : number_in(word.substr(1));
    if (word == "ptr") {
      parameter.kind = Kind::Pointer;
    } else if (word == "align") {
      // After .ptr it is the pointee's.
      const std::uint32_t alignment = number_in(take_word(text));
      if (parameter.kind != Kind::Pointer) result.alignment = alignment;
    } else if (bits == 8 || bits == 16 || bits == 32 || bits == 64) {
      parameter.size = bits / 8;
      if (word[0] == 'u' || word[0] == 's') parameter.kind = Kind::Integer;
      if (word[0] == 'f' && bits > 8) {
        parameter.kind = Kind::Scalar;
        parameter.dtype = bits == 16   ? DType::Float16
                          : bits == 32 ? DType::Float32
                                       : DType::Float64;
      }
    }
  }
  result.alignment = std::max(result.alignment, parameter.size);
  const std::size_t bracket = text.find('[');
  result.name = trimmed(text.substr(0, bracket));
  if (bracket != text.npos) {
    text.remove_prefix(bracket + 1);
    parameter = {.kind = Kind::Struct, .size = parameter.size * number_in(take_word(text))};
  }
  if (parameter.size == 0) return std::nullopt;
  return result;
}

/// Calls `visit(first operand, the rest)` for each instruction called `opcode`.
template <class Visit>
void for_each_instruction(std::string_view body, std::string_view opcode, Visit visit) {
  for (std::size_t at = 0; (at = body.find(opcode, at)) != body.npos;) {
    const std::size_t start = at + opcode.size();
    at = std::min(body.find(';', start), body.size());
    const std::string_view operands = body.substr(start, at - start);
    if (const std::size_t comma = operands.find(','); comma != operands.npos) {
      visit(trimmed(operands.substr(0, comma)), trimmed(operands.substr(comma + 1)));
    }
  }
}

/// Before sm_100 PTX does not mark pointers, but a kernel converts those it follows.
std::unordered_set<std::string_view> parameters_used_as_pointers(std::string_view body) {
  std::unordered_set<std::string_view> converted;
  for_each_instruction(body, "cvta.to.global.u64",
                       [&](auto, std::string_view source) { converted.insert(source); });
  std::unordered_set<std::string_view> names;
  for_each_instruction(body, "ld.param.u64", [&](auto target, std::string_view address) {
    if (converted.contains(target) && address.size() > 2) {
      names.insert(address.substr(1, address.size() - 2));
    }
  });
  return names;
}

/// `text` runs from just after ".entry" to the next function.
std::optional<Signature> read_ptx_entry(std::string_view text) {
  Signature signature{std::string{take_word(text)}, {}};
  if (signature.symbol.empty()) return std::nullopt;
  if (!(text = trimmed(text)).starts_with('(')) return signature;

  const std::size_t close = text.find(')');
  if (close == text.npos) return std::nullopt;
  const auto pointers = parameters_used_as_pointers(text.substr(close));
  std::uint32_t end = 0;
  for (const std::string_view declaration : split_parameters(text.substr(1, close - 1))) {
    auto read = read_ptx_parameter(declaration);
    if (!read || end > kLargestParameter) return std::nullopt;
    Parameter& parameter = read->parameter;
    if (parameter.kind == Parameter::Kind::Integer && parameter.size == sizeof(void*) &&
        pointers.contains(read->name)) {
      parameter.kind = Parameter::Kind::Pointer;
    }
    parameter.offset = (end + read->alignment - 1) / read->alignment * read->alignment;
    end = parameter.offset + parameter.size;
    signature.parameters.push_back(std::move(parameter));
  }
  return signature;
}

}  // namespace

std::vector<Signature> signatures_in_ptx(std::string_view ptx) {
  constexpr std::string_view kEntry = ".entry";
  const std::string code = without_comments(ptx);
  const std::string_view text = code;
  std::vector<Signature> signatures;
  std::unordered_set<std::string> seen;  // A kernel may be declared before it is defined.
  for (std::size_t at = find_word(text, kEntry); at != text.npos;) {
    const std::size_t start = at + kEntry.size();
    at = find_word(text, kEntry, start);
    std::string_view entry = text.substr(start, at - start);
    entry = entry.substr(0, find_word(entry, ".func"));
    const bool is_definition = entry.find('{') < entry.find(';');
    if (auto signature = read_ptx_entry(entry);
        is_definition && signature && seen.insert(signature->symbol).second) {
      signatures.push_back(std::move(*signature));
    }
  }
  return signatures;
}

bool ptx_has_variables(std::string_view ptx) {
  // In an instruction these follow a letter, as in "ld.global".
  return find_word(ptx, ".global") != ptx.npos || find_word(ptx, ".const") != ptx.npos;
}

}  // namespace cupola::detail
