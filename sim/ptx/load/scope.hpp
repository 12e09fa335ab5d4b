#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "ptx/types.hpp"

namespace cupola::sim::ptx {

struct Symbol {
  enum class Kind {
    kRegister,     ///< `index` is its number; with a `size`, that of the first of so many.
    kGlobal,       ///< `index` is into `Program::globals`.
    kShared,       ///< `index` numbers the module's shared variables.
    kFrame,        ///< A local variable or a function's parameter; `index` is its offset.
    kKernelParam,  ///< `index` is its offset.
    kFunction,     ///< `index` is into `Program::functions`.
    kTargets,      ///< `size` entries of `Function::branch_targets`, from `index`.
  };

  Kind kind = Kind::kRegister;
  uint32_t index = 0;
  uint32_t size = 0;
  Type type = Type::kB8;
  Space space = Space::kGeneric;
  uint32_t elements = 1;  ///< Of a vector register, which takes that many in a row.
};

/// The names of a unit, or those between one pair of braces.
class Scope {
 public:
  explicit Scope(const Scope* parent = nullptr) : parent_(parent) {}

  void declare(int line, std::string_view name, Symbol symbol);
  /// Declares `%r<count>`.
  void declare_registers(int line, std::string_view prefix, Symbol first);

  std::optional<Symbol> find(std::string_view name) const;
  std::optional<Symbol> find_here(std::string_view name) const;

 private:
  const Scope* parent_;
  std::unordered_map<std::string_view, Symbol> names_;
  std::unordered_map<std::string_view, Symbol> register_ranges_;
};

}  // namespace cupola::sim::ptx
