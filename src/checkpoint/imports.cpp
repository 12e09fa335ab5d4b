#include "checkpoint/imports.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <span>
#include <vector>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

/// The entries of a library's global offset table that hold the function's address.
std::vector<void**> slots_of_import(const dl_phdr_info& library, std::string_view name) {
  std::map<Elf64_Sxword, Elf64_Xword> dynamic;
  for (const Elf64_Phdr& segment : std::span{library.dlpi_phdr, library.dlpi_phnum}) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(library.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) dynamic[entry->d_tag] = entry->d_un.d_val;
  }
  // glibc has already added the library's base to these.
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(dynamic[DT_STRTAB]);
  std::vector<void**> slots;
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& relocation :
         std::span{reinterpret_cast<const Elf64_Rela*>(dynamic[table]),
                   dynamic[size] / sizeof(Elf64_Rela)}) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF && name == names + symbol.st_name) {
        slots.push_back(reinterpret_cast<void**>(library.dlpi_addr + relocation.r_offset));
      }
    }
  }
  return slots;
}

}  // namespace

bool redirect_import(const std::filesystem::path& library, std::string_view name,
                     void* replacement) {
  std::vector<dl_phdr_info> loaded;
  ::dl_iterate_phdr(
      [](dl_phdr_info* each, std::size_t, void* all) {
        static_cast<std::vector<dl_phdr_info>*>(all)->push_back(*each);
        return 0;
      },
      &loaded);
  const auto page_size = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  bool is_redirected = false;
  for (const dl_phdr_info& each : loaded) {
    if (std::error_code no_file; !equivalent(library, each.dlpi_name, no_file)) continue;
    for (void** slot : slots_of_import(each, name)) {
      void* page =
          reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(slot) / page_size * page_size);
      if (::mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        fail_with_errno("redirect a call of", library.native());
      *slot = replacement;
      is_redirected = true;
    }
  }
  return is_redirected;
}

}  // namespace cupola::detail
