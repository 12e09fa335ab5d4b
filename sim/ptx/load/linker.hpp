#pragma once

#include <memory>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/load/declaration.hpp"
#include "ptx/load/scope.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

/// Gathers the units of one image into a Program. A name that is not private has one symbol in all
/// units from its first declaration on, so code needs no patching when the definition arrives.
class Linker {
 public:
  Symbol declare_variable(const Declaration& variable, Space space, Linkage linkage, Scope& scope);
  void define_variable(Symbol symbol, const Declaration& variable, Linkage linkage,
                       InitialValue initial);

  /// `head` is the function without its code.
  Symbol declare_function(std::string_view name, const Function& head, Linkage linkage,
                          Scope& scope);
  void define_function(Symbol symbol, Function function, Linkage linkage, KernelInfo info);

  const Signature& signature_of(Symbol function) const {
    return program_.functions[function.index].signature;
  }

  /// Notes that the address of a global or a function is used.
  void reference(Symbol symbol);
  void use_reserved_shared() { program_.uses_reserved_shared = true; }
  Operand constant(uint64_t bits);
  uint32_t add_site(Site site);

  /// The number of the unit that is being read.
  uint32_t unit() const { return program_.sources.size(); }
  void end_unit(SourceLines lines) { program_.sources.push_back(std::move(lines)); }

  std::shared_ptr<const Program> finish();

 private:
  struct Definition {
    Linkage linkage = Linkage::kExtern;  ///< Until it is defined.
    int line = 0;
  };

  struct SharedVariable {
    Definition definition;
    uint64_t size = 0;
    uint32_t alignment = 1;
    std::string name;
  };

  /// The symbol that `name` already has, or else `fresh`.
  Symbol bind(std::string_view name, int line, Symbol fresh, Linkage linkage, Scope& scope);
  /// Whether this definition is the one to keep.
  static bool prevails(Definition& current, Definition offered, std::string_view name);

  void check_globals();
  /// Every function that `kernel` may run, each checked to be defined and properly called.
  std::vector<uint32_t> reachable_from(uint32_t kernel);
  void lay_out(Kernel& kernel, KernelInfo& info);

  Program program_;
  std::unordered_map<std::string_view, Symbol> linked_names_;
  std::unordered_map<uint64_t, Operand> constants_;
  std::vector<Definition> global_definitions_;
  std::vector<Definition> function_definitions_;
  std::vector<SharedVariable> shared_variables_;
  std::unordered_map<uint32_t, KernelInfo> kernel_infos_;
  std::set<uint32_t> address_taken_;
  uint64_t initial_bytes_ = 0;
  uint64_t const_bytes_ = 0;
};

}  // namespace cupola::sim::ptx
