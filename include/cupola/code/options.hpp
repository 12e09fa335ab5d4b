#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cupola {

/// The types of compile and link options. An empty one leaves the compiler's default.
namespace option {
using Switch = std::optional<bool>;
using Number = std::optional<int>;
using Text = std::string;
using Numbers = std::vector<int>;
using Texts = std::vector<std::string>;
/// Texts by name.
using Files = std::map<std::string, std::string>;

struct Description {
  std::string_view name;
  std::string_view flag;
  std::string_view meaning;
};
}  // namespace option

#define X(type, name, flag, meaning) option::type name{};
struct ProgramOptions {
#include <cupola/code/program_options.def>
};

struct LinkerOptions {
#include <cupola/code/linker_options.def>
};
#undef X

/// Calls `visit(description, field)` for each option, in order.
#define X(type, name, flag, meaning) visit(option::Description{#name, flag, meaning}, options.name);
template <class Options, class Visit>
void for_each_option(Options& options, Visit visit) {
  if constexpr (std::is_same_v<const Options, const ProgramOptions>) {
#include <cupola/code/program_options.def>
  } else {
#include <cupola/code/linker_options.def>
  }
}
#undef X

/// The flags that the options stand for, without those that Cupola adds by itself.
std::vector<std::string> to_flags(const ProgramOptions& options);
std::vector<std::string> to_flags(const LinkerOptions& options);

/// For NVVM IR. Throws `ValueError` if an option has no meaning there.
std::vector<std::string> to_nvvm_flags(const ProgramOptions& options);

/// The options with which PTX source is linked. Throws `ValueError` if one has no meaning there.
LinkerOptions to_linker_options(const ProgramOptions& options);

}  // namespace cupola
