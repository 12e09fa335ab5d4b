#include "code/binary/cubin.hpp"

#include <algorithm>

namespace cupola::detail {
namespace {

/// The ids of the records that are read. nvdisasm prints them as EIATTR_ and EICOMPAT_ names.
enum AttributeId : std::uint8_t {
  kIsArchSpecific = 0x09,
  kFrameSize = 0x11,
  kParameter = 0x17,
  kRegisterCount = 0x2F,
  kLargeParameter = 0x45,
  kAnnotations = 0x55,
  kBlocksAreClusters = 0x5B,
};

constexpr std::size_t kLongestSymbolName = 1 << 16;

std::string_view string_at(std::string_view table, std::size_t offset) {
  const std::string_view rest = table.substr(std::min(offset, table.size()), kLongestSymbolName);
  return rest.substr(0, rest.find('\0'));
}

bool is_kernel(const Elf64_Sym& symbol) {
  constexpr unsigned kIsEntryPoint = 0x10;
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kIsEntryPoint) &&
         symbol.st_shndx != SHN_UNDEF;
}

/// Annotations are pairs of a kind and an instruction's offset.
std::size_t spills_among(const Image& annotations) {
  constexpr std::uint32_t kSpillOrRefill = 1;
  std::size_t count = 0;
  for (std::size_t at = 0; at + 8 <= annotations.bytes.size(); at += 8) {
    count += annotations.at<std::uint32_t>(at) == kSpillOrRefill;
  }
  return count;
}

}  // namespace

Cubin::Cubin(std::string_view bytes, std::string_view what)
    : image_{bytes, what},
      header_(image_.at<Elf64_Ehdr>(0)),
      sections_(image_.table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum)) {
  image_.table<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  const auto strings = [&](std::size_t index) {
    if (index >= sections_.size()) return std::string_view{};
    return image_.span(sections_[index].sh_offset, sections_[index].sh_size);
  };
  for (std::size_t i = 0; i < sections_.size(); ++i) {
    const Elf64_Shdr& section = sections_[i];
    // NVIDIA's own section types include some that take no room in the file.
    if (section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC) {
      image_.span(section.sh_offset, section.sh_size);
    }
    section_named_.emplace(string_at(strings(header_.e_shstrndx), section.sh_name), i);
    if (section.sh_type == SHT_SYMTAB && symbols_.empty()) {
      symbols_ = image_.table<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym));
      symbol_names_ = strings(section.sh_link);
    }
  }
}

std::string_view Cubin::contents_of(std::string_view section) const {
  const auto found = section_named_.find(section);
  if (found == section_named_.end()) return {};
  return image_.span(sections_[found->second].sh_offset, sections_[found->second].sh_size);
}

std::vector<Cubin::Attribute> Cubin::attributes_in(std::string_view section) const {
  // A record is a format, an id, and 16 bits that are its value or, in this format, its length.
  constexpr std::uint8_t kSized = 4;
  const Image records{contents_of(section), image_.what};
  std::vector<Attribute> attributes;
  for (std::size_t at = 0; at < records.bytes.size();) {
    const bool is_sized = records.at<std::uint8_t>(at) == kSized;
    const std::size_t length = is_sized ? records.at<std::uint16_t>(at + 2) : 0;
    const auto value = is_sized ? records.span(at + 4, length) : records.span(at + 2, 2);
    attributes.push_back({records.at<std::uint8_t>(at + 1), {value, image_.what}});
    at += 4 + length;
  }
  return attributes;
}

std::string Cubin::name_of(const Elf64_Sym& symbol) const {
  return std::string{string_at(symbol_names_, symbol.st_name)};
}

std::string Cubin::arch() const {
  if (header_.e_machine != EM_CUDA) return {};
  // The fields moved in version 8 of NVIDIA's ELF ABI, and the "a" once more in CUDA 13.
  const bool is_recent = header_.e_ident[EI_ABIVERSION] >= 8;
  const std::string arch = fmt::format("sm_{}", header_.e_flags >> (is_recent ? 8 : 0) & 0xFF);
  bool is_specific = (header_.e_flags & (is_recent ? 0x8 : 0x800)) != 0;
  for (const Attribute& attribute : attributes_in(".nv.compat")) {
    is_specific |= attribute.id == kIsArchSpecific && attribute.value.at<std::uint8_t>(0) != 0;
  }
  if (is_specific) return arch + 'a';
  // Only the note that holds the assembler's flags tells a family's target from a plain one.
  const bool is_family = contents_of(".note.nv.tkinfo").find(arch + 'f') != std::string::npos;
  return is_family ? arch + 'f' : arch;
}

std::vector<Signature> Cubin::signatures() const {
  std::vector<Signature> signatures;
  for (const Elf64_Sym& symbol : symbols_) {
    if (!is_kernel(symbol)) continue;
    Signature& signature = signatures.emplace_back(Signature{name_of(symbol), {}});
    std::map<std::uint16_t, Parameter> by_position;
    for (const auto& [id, value] : attributes_in(".nv.info." + signature.symbol)) {
      if (id != kParameter && id != kLargeParameter) continue;
      const auto bits = value.at<std::uint32_t>(8);
      const std::uint32_t size = id == kParameter ? bits >> 18 : bits & 0xFFFF;
      by_position[value.at<std::uint16_t>(4)] = {.offset = value.at<std::uint16_t>(6),
                                                 .size = size};
    }
    for (auto& entry : by_position) signature.parameters.push_back(std::move(entry.second));
  }
  return signatures;
}

std::vector<KernelResources> Cubin::resources() const {
  std::map<std::size_t, KernelResources> by_symbol;
  for (const auto& [id, value] : attributes_in(".nv.info")) {
    if (id != kRegisterCount && id != kFrameSize) continue;
    KernelResources& kernel = by_symbol[value.at<std::uint32_t>(0)];
    (id == kRegisterCount ? kernel.registers : kernel.stack_bytes) = value.at<std::uint32_t>(4);
  }
  // From sm_90 on, linked code counts the kibibyte that the system keeps in each block.
  const bool counts_reserve =
      header_.e_type == ET_EXEC && section_named_.contains(".nv.shared.reserved.0");
  std::vector<KernelResources> all;
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    if (!is_kernel(symbols_[i])) continue;
    KernelResources& kernel = all.emplace_back(by_symbol[i]);
    kernel.symbol = name_of(symbols_[i]);
    for (const auto& [id, value] : attributes_in(".nv.info." + kernel.symbol)) {
      if (id == kAnnotations) kernel.spill_instructions += spills_among(value);
    }
    if (const auto shared = section_named_.find(".nv.shared." + kernel.symbol);
        shared != section_named_.end()) {
      const std::size_t size = sections_[shared->second].sh_size;
      kernel.shared_bytes = size - std::min<std::size_t>(size, counts_reserve ? 1024 : 0);
    }
  }
  return all;
}

bool Cubin::has_grid_of_clusters(const std::string& symbol) const {
  return std::ranges::count(attributes_in(".nv.info." + symbol), kBlocksAreClusters,
                            &Attribute::id) > 0;
}

std::vector<std::size_t> Cubin::relocations_of(std::string_view section) const {
  std::vector<std::size_t> offsets;
  for (const auto& [prefix, step] :
       {std::pair{".rel", sizeof(Elf64_Rel)}, {".rela", sizeof(Elf64_Rela)}}) {
    const Image table{contents_of(fmt::format("{}{}", prefix, section)), image_.what};
    for (std::size_t at = 0; at + step <= table.bytes.size(); at += step)
      offsets.push_back(table.at<Elf64_Addr>(at));
  }
  std::ranges::sort(offsets);
  return offsets;
}

std::vector<Cubin::Variable> Cubin::variables() const {
  std::vector<Variable> variables;
  for (const std::string_view section : {".nv.global", ".nv.global.init", ".nv.constant3"}) {
    const auto found = section_named_.find(section);
    const std::vector<std::size_t> slots = relocations_of(section);
    for (const Elf64_Sym& symbol : symbols_) {
      if (found == section_named_.end() || symbol.st_shndx != found->second) continue;
      if (symbol.st_size == 0) continue;
      variables.push_back({name_of(symbol), section == ".nv.constant3"});
      for (auto slot = std::ranges::lower_bound(slots, symbol.st_value);
           slot != slots.end() && *slot - symbol.st_value < symbol.st_size; ++slot) {
        variables.back().address_slots.push_back(*slot - symbol.st_value);
      }
    }
  }
  return variables;
}

std::vector<std::string> Cubin::undefined_symbols() const {
  std::vector<std::string> names;
  for (const Elf64_Sym& symbol : symbols_) {
    if (symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL) {
      names.push_back(name_of(symbol));
    }
  }
  return names;
}

std::string Cubin::embedded_ptx() const {
  constexpr std::string_view kPrefix = ".nv_debug_ptx_txt";  // A link has one for each input.
  std::string ptx;
  for (auto entry = section_named_.lower_bound(kPrefix);
       entry != section_named_.end() && entry->first.starts_with(kPrefix); ++entry) {
    ptx += contents_of(entry->first);
    // Sections that overlap could otherwise multiply the file's size.
    if (ptx.size() > image_.bytes.size()) fail<FormatError>("{} is damaged", image_.what);
  }
  std::ranges::replace(ptx, '\0', '\n');
  return ptx;
}

}  // namespace cupola::detail
