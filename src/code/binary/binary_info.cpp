#include "code/binary/binary_info.hpp"

#include <algorithm>

#include "code/binary/cubin.hpp"
#include "code/binary/fatbin.hpp"
#include "code/compile/source_text.hpp"

namespace cupola::detail {

std::optional<CodeType> recognise_code(std::string_view code) {
  if (code.starts_with(ELFMAG)) return CodeType::Cubin;
  if (code.starts_with(kFatbinMagic)) return CodeType::Fatbin;
  if (!ptx_directive(code, ".version").empty() && !ptx_directive(code, ".target").empty()) {
    return CodeType::Ptx;
  }
  return std::nullopt;
}

void require_complete(std::string_view code, std::string_view what) {
  if (code.empty()) fail<FormatError>("{} is empty", what);
  if (code.starts_with(kFatbinMagic)) fatbin_payload(code, what);
  if (code.starts_with(ELFMAG)) [[maybe_unused]]
    const Cubin checked{code, what};
}

std::string arch_of(std::string_view code) {
  if (code.starts_with(kFatbinMagic)) return {};
  return code.starts_with(ELFMAG) ? Cubin{code}.arch() : ptx_directive(code, ".target");
}

std::string ptx_directive(std::string_view ptx, std::string_view directive) {
  for (std::size_t at = 0; (at = ptx.find(directive, at)) != ptx.npos; at += directive.size()) {
    if (at > 0 && ptx[at - 1] != '\n' && ptx[at - 1] != '\t' && ptx[at - 1] != ' ') continue;
    const std::string_view rest = trimmed(ptx.substr(at + directive.size(), 32));
    std::size_t end = 0;
    while (end < rest.size() && (is_word_character(rest[end]) || rest[end] == '.')) ++end;
    return std::string{rest.substr(0, end)};
  }
  return {};
}

std::vector<std::string> unlinked_symbols(std::string_view code) {
  std::vector<std::string> symbols;
  if (code.starts_with(ELFMAG)) {
    symbols = Cubin{code}.undefined_symbols();
  } else if (!code.starts_with(kFatbinMagic)) {
    // As in ".extern .func (.param .b32 result) name" and ".extern .global .align 4 .u32 name;".
    for (std::size_t at = 0; (at = code.find("\n.extern ", at)) != code.npos;) {
      std::string_view line = code.substr(++at);
      line = line.substr(0, line.find_first_of("\n;["));
      if (line.ends_with('(')) line.remove_suffix(1);
      if (!line.starts_with(".extern .shared")) {
        symbols.emplace_back(line.substr(line.find_last_of(" \t") + 1));
      }
    }
  }
  constexpr std::string_view kSuppliedByDriver[] = {"vprintf", "malloc", "free", "__assertfail",
                                                    "cudaGraphSetConditional"};
  std::erase_if(symbols, [&](const std::string& symbol) {
    return std::ranges::count(kSuppliedByDriver, symbol) > 0 || symbol.starts_with('.');
  });
  return symbols;
}

}  // namespace cupola::detail
