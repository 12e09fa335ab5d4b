#include "code/binary_info.hpp"

#include <elf.h>

#include "code/compile/source_text.hpp"
#include "core/bytes.hpp"

namespace cupola::detail {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t payload_size;
};

/// Bounds-checked access by offset.
struct Image {
  std::string_view span(std::uint64_t offset, std::uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      fail<FormatError>("{} is truncated or damaged: it refers past its {} bytes", what,
                        bytes.size());
    }
    return bytes.substr(offset, size);
  }

  template <class T>
  std::vector<T> table(std::uint64_t offset, std::uint64_t count) const {
    const std::string_view entries = span(offset, count * sizeof(T));
    std::vector<T> result(count);
    entries.copy(reinterpret_cast<char*>(result.data()), entries.size());
    return result;
  }

  template <class T>
  T header() const {
    return table<T>(0, 1)[0];
  }

  std::vector<Elf64_Shdr> sections() const {
    const auto elf = header<Elf64_Ehdr>();
    return table<Elf64_Shdr>(elf.e_shoff, elf.e_shnum);
  }

  std::string_view bytes;
  std::string_view what;
};

}  // namespace

std::optional<CodeType> recognise_code(std::string_view code) {
  if (code.starts_with(ELFMAG)) return CodeType::Cubin;
  if (code.starts_with(kFatbinMagic)) return CodeType::Fatbin;
  if (!ptx_directive(code, ".version").empty() && !ptx_directive(code, ".target").empty()) {
    return CodeType::Ptx;
  }
  return std::nullopt;
}

void require_complete(std::string_view code, std::string_view what) {
  const Image image{code, what};
  if (code.empty()) fail<FormatError>("{} is empty", what);
  if (code.starts_with(kFatbinMagic)) {
    const auto header = image.header<FatbinHeader>();
    image.span(header.header_size, header.payload_size);
  } else if (code.starts_with(ELFMAG)) {
    const auto header = image.header<Elf64_Ehdr>();
    image.table<Elf64_Phdr>(header.e_phoff, header.e_phnum);
    for (const Elf64_Shdr& section : image.sections()) {
      // NVIDIA's own section types include some that take no room in the file.
      if (section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC) {
        image.span(section.sh_offset, section.sh_size);
      }
    }
  }
}

std::string arch_of(std::string_view code) {
  if (code.starts_with(kFatbinMagic)) return {};
  if (!code.starts_with(ELFMAG)) return ptx_directive(code, ".target");
  if (code.size() < sizeof(Elf64_Ehdr)) return {};
  const auto header = Image{code, "the cubin"}.header<Elf64_Ehdr>();
  if (header.e_machine != EM_CUDA) return {};
  // The field moved in version 8 of NVIDIA's ELF ABI.
  const int shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  return fmt::format("sm_{}", header.e_flags >> shift & 0xFF);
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

std::vector<std::string> kernel_symbols_in_cubin(std::string_view cubin) {
  constexpr unsigned kIsEntryPoint = 0x10;
  std::vector<std::string> symbols;
  if (!cubin.starts_with(ELFMAG)) return symbols;
  const Image image{cubin, "the cubin"};
  const auto sections = image.sections();
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB || section.sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[section.sh_link];
    const std::string_view names = image.span(strings.sh_offset, strings.sh_size);
    for (const auto& symbol :
         image.table<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kIsEntryPoint) &&
          symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size()) {
        const std::string_view name = names.substr(symbol.st_name);
        symbols.emplace_back(name.substr(0, name.find('\0')));
      }
    }
    break;
  }
  return symbols;
}

}  // namespace cupola::detail
