#include "ptx/load/image.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "ptx/limits.hpp"

namespace cupola::sim::ptx {
namespace {

using Units = std::vector<Unit>;

constexpr std::string_view kElfMagic = ELFMAG;
constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";
constexpr std::string_view kPtxSection = ".nv_debug_ptx_txt";

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t payload_size;
};

struct FatbinEntry {
  static constexpr uint16_t kPtx = 1;
  static constexpr uint16_t kCubin = 2;
  /// The simulator's own: one of several images that are linked together.
  static constexpr uint16_t kLinked = 0x4C53;
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t payload_size;
  uint32_t packed_size;
  std::array<uint32_t, 2> unused;
  uint32_t architecture;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_size;
};

[[noreturn]] void damaged(const std::string& message) {
  throw LoadError(LoadError::Kind::kInvalidImage, 0, message);
}

[[noreturn]] void no_binary(const std::string& message) {
  throw LoadError(LoadError::Kind::kNoBinary, 0, message);
}

uint64_t end_within_limit(uint64_t offset, uint64_t size) {
  if (offset > kMaxImageBytes || size > kMaxImageBytes - offset) {
    damaged(fmt::format("the image is larger than the limit of {} MiB", kMaxImageBytes >> 20));
  }
  return offset + size;
}

std::string_view slice(std::string_view image, uint64_t offset, uint64_t size) {
  if (offset > image.size() || size > image.size() - offset) {
    damaged(fmt::format("the image is cut short: it has {} bytes, but names {} at offset {}",
                        image.size(), size, offset));
  }
  return image.substr(offset, size);
}

template <class T>
T read_at(std::string_view image, uint64_t offset) {
  T value;
  slice(image, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

Elf64_Ehdr elf_header(std::string_view image) {
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  if (!image.starts_with(kElfMagic) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != EM_CUDA || header.e_shentsize != sizeof(Elf64_Shdr)) {
    damaged("the ELF file is not a 64-bit cubin");
  }
  end_within_limit(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  return header;
}

Elf64_Shdr elf_section(std::string_view image, const Elf64_Ehdr& header, size_t index) {
  if (index >= header.e_shnum) damaged("the cubin names a section that it does not have");
  return read_at<Elf64_Shdr>(image, header.e_shoff + index * sizeof(Elf64_Shdr));
}

/// Machine code runs on later devices of the same major version only.
bool binary_runs_on(uint32_t architecture, LoadOptions options) {
  const auto device = static_cast<uint32_t>(options.compute_capability);
  return (architecture / 10 == device / 10 || options.takes_older_cubins) && architecture <= device;
}

/// The line table in the section of that name, if there is one.
std::shared_ptr<const SourceLines::Table> line_table(std::string_view image,
                                                     const Elf64_Ehdr& header,
                                                     std::string_view names,
                                                     std::string_view name) {
  const auto contents = [&](const Elf64_Shdr& section) {
    return slice(image, section.sh_offset, section.sh_size);
  };
  size_t index = 0;
  while (index < header.e_shnum &&
         up_to_nul(names.substr(elf_section(image, header, index).sh_name)) != name)
    ++index;
  if (index == header.e_shnum) return nullptr;
  auto table = std::make_shared<SourceLines::Table>();
  table->bytes = contents(elf_section(image, header, index));
  uint64_t total = 0;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr section = elf_section(image, header, i);
    if ((section.sh_type != SHT_REL && section.sh_type != SHT_RELA) || section.sh_info != index)
      continue;
    const Elf64_Shdr symbols = elf_section(image, header, section.sh_link);
    const std::string_view strings = contents(elf_section(image, header, symbols.sh_link));
    const size_t stride = section.sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    for (size_t at = 0; at < section.sh_size; at += stride) {
      const auto relocation = read_at<Elf64_Rel>(contents(section), at);
      const auto symbol =
          read_at<Elf64_Sym>(contents(symbols), ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
      const std::string_view function =
          up_to_nul(strings.substr(std::min<size_t>(symbol.st_name, strings.size())));
      total = end_within_limit(total, function.size() + stride);
      table->functions[relocation.r_offset] = function;
    }
  }
  return table;
}

Units cubin_units(std::string_view image, LoadOptions options) {
  const Elf64_Ehdr header = elf_header(image);
  const unsigned shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  const uint32_t architecture = (header.e_flags >> shift) & 0xFF;
  if (!binary_runs_on(architecture, options)) {
    no_binary(fmt::format("the cubin is for sm_{}, and the device is sm_{}", architecture,
                          options.compute_capability));
  }
  const Elf64_Shdr table = elf_section(image, header, header.e_shstrndx);
  const std::string_view names = slice(image, table.sh_offset, table.sh_size);

  Units units;
  uint64_t total = 0;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr section = elf_section(image, header, i);
    if (section.sh_name > names.size()) damaged("a section of the cubin has no name");
    if (!names.substr(section.sh_name).starts_with(kPtxSection)) continue;
    total = end_within_limit(total, section.sh_size);
    std::string text{slice(image, section.sh_offset, section.sh_size)};
    std::replace(text.begin(), text.end(), '\0', '\n');
    units.push_back({.text = std::move(text), .is_from_cubin = true});
  }
  if (units.empty()) return units;
  const SourceLines lines{.to_ptx = line_table(image, header, names, ".nv_debug_line_sass"),
                          .to_source = line_table(image, header, names, ".debug_line")};
  for (Unit& unit : units) unit.lines = lines;
  return units;
}

/// `total` counts what has been unpacked, against the limit.
std::string unpacked(const FatbinEntry& entry, std::string_view payload, uint64_t& total) {
  const bool is_packed = (entry.flags & (FatbinEntry::kLz4 | FatbinEntry::kZstd)) != 0;
  total = end_within_limit(total, is_packed ? entry.unpacked_size : payload.size());
  if (!is_packed) return std::string{payload};
  const std::string_view packed = slice(payload, 0, entry.packed_size);
  const auto room = std::make_unique_for_overwrite<char[]>(entry.unpacked_size);
  const size_t size =
      (entry.flags & FatbinEntry::kZstd) != 0
          ? ZSTD_decompress(room.get(), entry.unpacked_size, packed.data(), packed.size())
          : LZ4_decompress_safe(packed.data(), room.get(), static_cast<int>(packed.size()),
                                static_cast<int>(entry.unpacked_size));
  if (size > entry.unpacked_size) damaged("an entry of the fatbin does not unpack");
  return {room.get(), size};
}

Units units_of(std::string_view image, LoadOptions options, uint64_t& total);

Units fatbin_units(std::string_view image, LoadOptions options, uint64_t& total) {
  const auto header = read_at<FatbinHeader>(image, 0);
  std::vector<std::pair<FatbinEntry, std::string_view>> candidates;
  Units linked;
  for (std::string_view rest = slice(image, header.header_size, header.payload_size);
       !rest.empty();) {
    const auto entry = read_at<FatbinEntry>(rest, 0);
    if (entry.header_size < sizeof entry) damaged("an entry of the fatbin has no header");
    const std::string_view payload = slice(rest, entry.header_size, entry.payload_size);
    rest.remove_prefix(entry.header_size + entry.payload_size);
    if (entry.kind == FatbinEntry::kLinked && !options.takes_older_cubins) {
      std::ranges::move(units_of(payload, {options.compute_capability, true}, total),
                        std::back_inserter(linked));
    } else if (entry.kind == FatbinEntry::kCubin
                   ? binary_runs_on(entry.architecture, options)
                   : entry.kind == FatbinEntry::kPtx &&
                         std::cmp_less_equal(entry.architecture, options.compute_capability)) {
      candidates.emplace_back(entry, payload);
    }
  }
  if (!linked.empty()) return linked;
  // The newest architecture first, and PTX before a cubin, since it keeps every source line.
  std::ranges::stable_sort(candidates, std::greater{}, [](const auto& candidate) {
    return std::pair{candidate.first.architecture, candidate.first.kind == FatbinEntry::kPtx};
  });
  for (const auto& [entry, payload] : candidates) {
    const std::string code = unpacked(entry, payload, total);
    if (entry.kind == FatbinEntry::kPtx) return {{.text = std::string{up_to_nul(code)}}};
    if (Units units = cubin_units(code, options); !units.empty()) return units;
  }
  no_binary(fmt::format(
      "the fatbin holds no PTX for sm_{0}, and the simulator cannot run machine code: build it "
      "under `cupola sim`, for sm_{0} or an older GPU",
      options.compute_capability));
}

Units units_of(std::string_view image, LoadOptions options, uint64_t& total) {
  if (image.starts_with(kFatbinMagic)) return fatbin_units(image, options, total);
  if (!image.starts_with(kElfMagic)) {
    const std::string_view text = up_to_nul(image);
    if (text.find(".version") == std::string_view::npos) {
      damaged("the image is neither a cubin, a fatbin nor PTX, which starts with .version");
    }
    return {{.text = std::string{text}}};
  }
  Units units = cubin_units(image, options);
  if (units.empty()) {
    no_binary(
        "the cubin holds only machine code, which the simulator cannot run: compile and link it "
        "under `cupola sim`, or with -lineinfo, which embeds the PTX");
  }
  return units;
}

}  // namespace

size_t image_size(const void* image) {
  const auto* start = static_cast<const char*>(image);
  // Neither magic number holds a NUL, so this reads no further than the shortest text.
  const std::string_view magic{start, strnlen(start, 4)};
  if (magic == kFatbinMagic) {
    const auto header = read_at<FatbinHeader>({start, sizeof(FatbinHeader)}, 0);
    return end_within_limit(header.header_size, header.payload_size);
  }
  if (magic != kElfMagic) return end_within_limit(strnlen(start, kMaxImageBytes), 1);

  const Elf64_Ehdr header = elf_header({start, sizeof(Elf64_Ehdr)});
  const std::string_view tables{start, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)};
  uint64_t size = std::max<uint64_t>(
      {sizeof header, tables.size(),
       end_within_limit(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize)});
  for (size_t i = 0; i < header.e_shnum; ++i) {
    // NVIDIA's own section types include some that take no room in the file.
    const Elf64_Shdr section = elf_section(tables, header, i);
    if (section.sh_type == SHT_PROGBITS || section.sh_type == SHT_STRTAB) {
      size = std::max(size, end_within_limit(section.sh_offset, section.sh_size));
    }
  }
  return size;
}

std::string bundle_images(std::span<const std::string> images) {
  const auto bytes_of = [](const auto& value) {
    return std::string{reinterpret_cast<const char*>(&value), sizeof value};
  };
  std::string entries;
  for (const std::string& image : images) {
    entries +=
        bytes_of(FatbinEntry{FatbinEntry::kLinked, 0, sizeof(FatbinEntry), image.size()}) + image;
  }
  return bytes_of(FatbinHeader{read_at<uint32_t>(kFatbinMagic, 0), 1, sizeof(FatbinHeader),
                               entries.size()}) +
         entries;
}

Units extract_ptx(std::span<const std::byte> bytes, LoadOptions options) {
  uint64_t unpacked_bytes = 0;
  return units_of({reinterpret_cast<const char*>(bytes.data()), end_within_limit(0, bytes.size())},
                  options, unpacked_bytes);
}

}  // namespace cupola::sim::ptx
