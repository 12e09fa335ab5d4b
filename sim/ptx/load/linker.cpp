#include "ptx/load/linker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ptx/isa/builtins.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim::ptx {

Symbol Linker::bind(std::string_view name, int line, Symbol fresh, Linkage linkage, Scope& scope) {
  std::optional<Symbol> symbol = scope.find_here(name);
  if (!symbol) {
    symbol =
        linkage == Linkage::kPrivate ? fresh : linked_names_.emplace(name, fresh).first->second;
    scope.declare(line, name, *symbol);
  }
  if (symbol->kind != fresh.kind || symbol->space != fresh.space) {
    throw_invalid(line, fmt::format("'{}' was declared before as something else", name));
  }
  return *symbol;
}

bool Linker::prevails(Definition& current, Definition offered, std::string_view name) {
  if (current.linkage != Linkage::kExtern) {
    if (offered.linkage == Linkage::kWeak) return false;
    if (current.linkage != Linkage::kWeak) {
      throw_invalid(offered.line, fmt::format("'{}' is defined twice", name));
    }
  }
  current = offered;
  return true;
}

Symbol Linker::declare_variable(const Declaration& variable, Space space, Linkage linkage,
                                Scope& scope) {
  const bool shared = space == Space::kShared;
  const Symbol fresh{
      .kind = shared ? Symbol::Kind::kShared : Symbol::Kind::kGlobal,
      .index = static_cast<uint32_t>(shared ? shared_variables_.size() : program_.globals.size()),
      .space = space};
  const Symbol symbol = bind(variable.name, variable.line, fresh, linkage, scope);
  if (symbol.index != fresh.index) return symbol;

  if (shared) {
    shared_variables_.push_back({.alignment = variable.alignment});
  } else {
    program_.globals.push_back(
        {.name = std::string{variable.name}, .constant = space == Space::kConst});
    program_.initial_values.emplace_back();
    global_definitions_.push_back({.line = variable.line});
  }
  return symbol;
}

void Linker::define_variable(Symbol symbol, const Declaration& variable, Linkage linkage,
                             InitialValue initial) {
  const Definition definition{linkage, variable.line};
  if (variable.size == 0) {
    throw_invalid(variable.line, fmt::format("'{}' has no size", variable.name));
  }
  if (symbol.kind == Symbol::Kind::kShared) {
    SharedVariable& shared = shared_variables_[symbol.index];
    if (prevails(shared.definition, definition, variable.name)) {
      shared = {definition, variable.size, variable.alignment, std::string{variable.name}};
    }
    return;
  }
  if (!prevails(global_definitions_[symbol.index], definition, variable.name)) return;
  initial_bytes_ += initial.bytes.size();
  if (initial_bytes_ > kMaxInitialBytes) {
    throw_invalid(variable.line, fmt::format("initial values take more than the limit of {} MiB",
                                             kMaxInitialBytes >> 20));
  }
  GlobalInfo& global = program_.globals[symbol.index];
  global.size = variable.size;
  global.alignment = variable.alignment;
  global.managed = variable.managed;
  program_.initial_values[symbol.index] = std::move(initial);
}

Symbol Linker::declare_function(std::string_view name, const Function& head, Linkage linkage,
                                Scope& scope) {
  const Symbol fresh{.kind = Symbol::Kind::kFunction,
                     .index = static_cast<uint32_t>(program_.functions.size())};
  const Symbol symbol = bind(name, head.line, fresh, linkage, scope);
  if (symbol.index == fresh.index) {
    program_.functions.push_back(head);
    function_definitions_.emplace_back();
  }
  return symbol;
}

void Linker::define_function(Symbol symbol, Function function, Linkage linkage, KernelInfo info) {
  if (!prevails(function_definitions_[symbol.index], {linkage, function.line}, function.name)) {
    return;
  }
  if (function.is_kernel) kernel_infos_[symbol.index] = std::move(info);
  program_.functions[symbol.index] = std::move(function);
}

void Linker::reference(Symbol symbol) {
  if (symbol.kind == Symbol::Kind::kFunction) {
    address_taken_.insert(symbol.index);
  } else {
    program_.globals[symbol.index].referenced = true;
  }
}

Operand Linker::constant(uint64_t bits) {
  const auto [entry, added] = constants_.emplace(bits, program_.constants.size() | kConstantBit);
  if (added) program_.constants.emplace_back().lanes.fill(bits);
  return entry->second;
}

uint32_t Linker::add_site(Site site) {
  program_.sites.push_back(site);
  return program_.sites.size() - 1;
}

void Linker::check_globals() {
  for (const InitialValue& initial : program_.initial_values) {
    for (const Relocation& relocation : initial.relocations) {
      reference({relocation.is_function ? Symbol::Kind::kFunction : Symbol::Kind::kGlobal,
                 relocation.target});
    }
  }
  for (size_t i = 0; i < program_.globals.size(); ++i) {
    GlobalInfo& global = program_.globals[i];
    const auto [linkage, line] = global_definitions_[i];
    if (linkage == Linkage::kExtern) {
      if (global.referenced) {
        throw_invalid(line, fmt::format("the variable '{}' is not defined", global.name));
      }
      global = {.size = 1};  // Nameless, so that the host cannot find it.
    }
    if (global.constant) const_bytes_ = align_up(const_bytes_, global.alignment) + global.size;
    if (const_bytes_ > kMaxConstBytes) {
      throw_invalid(line, fmt::format("constants take more than {} bytes", kMaxConstBytes));
    }
  }
}

std::vector<uint32_t> Linker::reachable_from(uint32_t kernel) {
  std::vector<uint32_t> found{kernel};
  std::unordered_set<uint32_t> seen{kernel};
  const auto visit = [&](uint32_t index) {
    Function& function = program_.functions[index];
    if (function.is_kernel || !seen.insert(index).second) return;
    if (function.code.empty() && !function.refusal) define_builtin(function);
    found.push_back(index);
  };
  size_t next = 0;
  while (next < found.size()) {
    for (const CallSite& call : program_.functions[found[next++]].calls) {
      if (call.callee == CallSite::kIndirect) {
        std::for_each(address_taken_.begin(), address_taken_.end(), visit);
        continue;
      }
      const Function& callee = program_.functions[call.callee];
      if (callee.is_kernel || !callee.signature.matches(call.signature)) {
        throw_invalid(call.line,
                      fmt::format("the call does not match the parameters of '{}'", callee.name));
      }
      visit(call.callee);
    }
  }
  return found;
}

void Linker::lay_out(Kernel& kernel, KernelInfo& info) {
  std::set<uint32_t> variables;
  for (const uint32_t index : reachable_from(kernel.function)) {
    const std::vector<uint32_t>& named = program_.functions[index].shared_variables;
    variables.insert(named.begin(), named.end());
    if (!info.refusal) info.refusal = program_.functions[index].refusal;
  }

  // Every `.extern .shared` array is the dynamic part, which follows the static ones.
  uint64_t end = kSharedBase;
  // A gap parts each array from the next. Its size keeps every alignment that hardware would give,
  // and all gaps together leave addresses within the 18 bits of a matrix descriptor.
  constexpr uint32_t kGapBytes = 1024;
  constexpr size_t kMostGaps = 24;
  const SharedVariable* previous = nullptr;
  const auto padding = [&] { return kernel.gaps.size() * kGapBytes; };
  const auto leave_gap = [&] {
    if (previous == nullptr || kernel.gaps.size() == kMostGaps) return;
    kernel.gaps.push_back(
        {static_cast<uint32_t>(end), static_cast<uint32_t>(end + kGapBytes), previous->name});
    end += kGapBytes;
  };
  bool has_dynamic_part = false;
  uint32_t dynamic_alignment = 1;
  for (const uint32_t index : variables) {
    const SharedVariable& variable = shared_variables_[index];
    if (variable.size == 0) {
      dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
      has_dynamic_part = true;
      continue;
    }
    leave_gap();
    previous = &variable;
    end = align_up(end, variable.alignment);
    kernel.shared_addresses[index] = end;
    end += variable.size;
    if (end - padding() - kSharedBase > kMaxStaticSharedBytes) {
      throw_invalid(variable.definition.line,
                    fmt::format("'{}' uses more than {} bytes of static shared memory", info.name,
                                kMaxStaticSharedBytes));
    }
  }
  if (has_dynamic_part) leave_gap();
  kernel.dynamic_shared_address = align_up(end, dynamic_alignment);
  for (const uint32_t index : variables) {
    kernel.shared_addresses.emplace(index, kernel.dynamic_shared_address);
  }
  info.static_shared_bytes = kernel.dynamic_shared_address - padding() - kSharedBase;
  info.const_bytes = const_bytes_;
}

std::shared_ptr<const Program> Linker::finish() {
  check_globals();
  for (const uint32_t index : address_taken_) program_.functions[index].address_taken = true;
  for (uint32_t index = 0; index < program_.functions.size(); ++index) {
    const Function& function = program_.functions[index];
    if (!function.is_kernel || function.code.empty()) continue;
    lay_out(program_.kernels.emplace_back(Kernel{.function = index}),
            program_.kernel_infos.emplace_back(std::move(kernel_infos_[index])));
  }
  return std::make_shared<const Program>(std::move(program_));
}

}  // namespace cupola::sim::ptx
