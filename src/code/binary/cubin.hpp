#pragma once

#include <elf.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/object_code.hpp>

#include "code/binary/image.hpp"

namespace cupola::detail {

/// Reads NVIDIA's ELF files, and borrows their bytes. Throws `FormatError`.
class Cubin {
 public:
  struct Variable {
    std::string symbol;
    bool is_constant;
    /// The offsets at which the loader writes addresses into it.
    std::vector<std::size_t> address_slots{};
  };

  /// Checks that nothing lies past the end.
  explicit Cubin(std::string_view bytes, std::string_view what = "the cubin");

  /// Such as "sm_90a"; empty for another machine's ELF.
  std::string arch() const;
  /// Its kernels, with their parameters' offsets and sizes.
  std::vector<Signature> signatures() const;
  std::vector<KernelResources> resources() const;
  std::vector<Variable> variables() const;
  /// Whether the kernel is declared with `__block_size__`.
  bool has_grid_of_clusters(const std::string& symbol) const;
  /// What relocatable code uses but does not define.
  std::vector<std::string> undefined_symbols() const;
  /// The PTX that line information brings along; empty if there is none.
  std::string embedded_ptx() const;

 private:
  /// One record of a ".nv.info" or ".nv.compat" section.
  struct Attribute {
    std::uint8_t id;
    Image value;
  };

  std::string_view contents_of(std::string_view section) const;
  std::vector<Attribute> attributes_in(std::string_view section) const;
  std::string name_of(const Elf64_Sym& symbol) const;
  std::vector<std::size_t> relocations_of(std::string_view section) const;

  Image image_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
  std::map<std::string_view, std::size_t, std::less<>> section_named_;
  std::vector<Elf64_Sym> symbols_;
  std::string_view symbol_names_;
};

}  // namespace cupola::detail
