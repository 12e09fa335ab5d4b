#include "ptx/module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>

#include "ptx/load/image.hpp"
#include "ptx/load/linker.hpp"
#include "ptx/load/unit.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

Module Module::load(const void* image, LoadOptions options) {
  return load({static_cast<const std::byte*>(image), image_size(image)}, options);
}

Module Module::load(std::span<const std::byte> image, LoadOptions options) {
  // Symbols are views of the text, so every unit outlives the linker.
  std::vector<Unit> units = extract_ptx(image, options);
  Linker linker;
  for (Unit& unit : units) {
    parse_unit(unit, options, linker);
    if (!unit.is_from_cubin && unit.text.find(".file") != std::string::npos)
      unit.lines.ptx = unit.text;
    linker.end_unit(std::move(unit.lines));
  }
  return Module{linker.finish()};
}

std::string Program::place_of(const Function& function, int line) const {
  std::string place = sources[function.unit].find(function.name, line);
  return place.empty() ? "PTX line " + std::to_string(line) : place;
}

std::string Program::place_of(uint32_t site) const {
  if (site == 0) return "an unknown line";
  return place_of(functions[sites[site].function], sites[site].line);
}

std::string Module::place_of(uint32_t site) const { return program_->place_of(site); }

std::string demangled(const std::string& symbol) {
  // A short symbol can expand without bound, and a long name helps nobody.
  constexpr size_t kLongestSymbol = 600;
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestSymbol) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name{
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free};
  return name ? name.get() : symbol;
}

std::span<const KernelInfo> Module::kernels() const { return program_->kernel_infos; }

std::span<const GlobalInfo> Module::globals() const { return program_->globals; }

void Module::initialize_global(size_t index, std::span<const uint64_t> addresses,
                               std::span<std::byte> storage) const {
  const InitialValue& initial = program_->initial_values[index];
  const auto rest = std::copy(initial.bytes.begin(), initial.bytes.end(), storage.begin());
  std::fill(rest, storage.end(), std::byte{0});
  for (const Relocation& relocation : initial.relocations) {
    const uint64_t address =
        relocation.is_function ? function_address(relocation.target) : addresses[relocation.target];
    const uint64_t value = (address + relocation.addend) >> relocation.shift;
    std::memcpy(&storage[relocation.offset], &value, relocation.size);
  }
}

}  // namespace cupola::sim::ptx
