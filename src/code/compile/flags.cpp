#include "code/compile/flags.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <cupola/device/device.hpp>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"
#include "core/process.hpp"

namespace cupola {
namespace {

class FlagList {
 public:
  FlagList(std::string_view yes, std::string_view no) : yes_(yes), no_(no) {}

  void operator()(const option::Description& option, const option::Switch& value) {
    if (value && option.flag.ends_with('=')) {
      add(option, *value ? yes_ : no_);
    } else if (value.value_or(false)) {
      add(option, "");
    }
  }
  void operator()(const option::Description& option, const option::Number& value) {
    if (value) add(option, std::to_string(*value));
  }
  void operator()(const option::Description& option, const option::Text& value) {
    if (value.empty()) return;
    const bool is_bare_arch = option.name == "arch" && value[0] >= '0' && value[0] <= '9';
    add(option, is_bare_arch ? "sm_" + value : value);
  }
  void operator()(const option::Description& option, const option::Numbers& values) {
    for (const int value : values) add(option, std::to_string(value));
  }
  void operator()(const option::Description& option, const option::Texts& values) {
    for (const std::string& value : values) add(option, value);
  }
  void operator()(const option::Description& option, const option::Files& files) {
    for (const auto& file : files) add(option, file.first);
  }

  std::vector<std::string> flags;

 private:
  void add(const option::Description& option, std::string_view value) {
    if (value.find('\0') != value.npos) {
      detail::fail<ValueError>("the option {} holds a NUL character", option.name);
    }
    if (!option.flag.empty()) flags.emplace_back(option.flag) += value;
  }

  std::string_view yes_;
  std::string_view no_;
};

bool asks_for_something(const option::Switch& value) { return value.value_or(false); }

template <class Value>
bool asks_for_something(const Value& value) {
  return value != Value{};
}

}  // namespace

std::vector<std::string> to_flags(const ProgramOptions& options) {
  if (asks_for_something(options.extra_sources) || asks_for_something(options.use_libdevice)) {
    throw ValueError("extra_sources and use_libdevice are only for NVVM IR");
  }
  FlagList list{"true", "false"};
  for_each_option(options, std::ref(list));
  list.flags.insert(list.flags.end(), options.extra_flags.begin(), options.extra_flags.end());
  return std::move(list.flags);
}

std::vector<std::string> to_flags(const LinkerOptions& options) {
  if (asks_for_something(options.numba_debug)) {
    throw ValueError("numba_debug has no effect on linking: pass it to the compile instead");
  }
  FlagList list{"1", "0"};
  for_each_option(options, std::ref(list));
  return std::move(list.flags);
}

LinkerOptions to_linker_options(const ProgramOptions& options) {
  LinkerOptions result;
  for_each_option(options, [&](const option::Description& from, const auto& value) {
    if (from.name == "numba_debug")
      return;  // Numba asks for it of every program, and only C++ has it.
    if (from.name == "time")
      return void(result.time = !options.time.empty() ? std::optional{true} : std::nullopt);
    bool is_taken = false;
    for_each_option(result, [&](const option::Description& to, auto& field) {
      if constexpr (std::is_same_v<const std::remove_reference_t<decltype(field)>&,
                                   decltype(value)>) {
        if (to.name != from.name) return;
        field = value;
        is_taken = true;
      }
    });
    if (!is_taken && asks_for_something(value) && from.name != "compiler") {
      detail::fail<ValueError>("the option {} has no meaning for PTX source", from.name);
    }
  });
  return result;
}

namespace detail {

std::string arch_or_current(const std::string& arch) {
  if (!arch.empty()) return arch;
  try {
    return Device::current().arch();
  } catch (const UnavailableError& error) {
    throw UnavailableError(
        fmt::format("name an arch, such as sm_90, to compile with no GPU: {}", error.what()),
        error.details());
  }
}

bool is_specific_arch(std::string_view arch) { return arch.ends_with('a') || arch.ends_with('f'); }

std::string advice_on_target(std::string_view log) {
  constexpr std::string_view kComplaint = "not supported on .target '";
  const std::size_t at = log.find(kComplaint);
  if (at == log.npos) return {};
  std::string_view rest = log.substr(at + kComplaint.size());
  const std::string arch{take_word(rest)};
  if (!arch.starts_with("sm_") || arch.ends_with('a') || std::atoi(&arch[3]) < 90) return {};
  return fmt::format(
      "\nSome instructions, such as wgmma and tcgen05, need the target that is specific to one "
      "GPU: "
      "set arch to {}a.",
      arch.substr(0, arch.find('f')));
}

void hoist_known_flags(ProgramOptions& options) {
  const std::vector<std::string> given = std::exchange(options.extra_flags, {});
  for (std::size_t i = 0; i < given.size(); ++i) {
    // The value is joined to the flag, or is the next word.
    const auto value_of = [&](std::string_view brief, std::string_view full) {
      std::optional<std::string> value;
      for (const std::string_view flag : {full, brief}) {
        if (value || !given[i].starts_with(flag)) continue;
        const std::string_view rest = std::string_view{given[i]}.substr(flag.size());
        if (rest.empty() && i + 1 < given.size()) value = given[++i];
        if (rest.starts_with('=') || rest.starts_with(' ')) {
          value = rest.substr(1);
        } else if (!rest.empty() && flag.size() == 2) {
          value = rest;
        }
      }
      return value;
    };
    if (auto folder = value_of("-I", "--include-path")) {
      options.include_path.push_back(std::move(*folder));
    } else if (auto macro = value_of("-D", "--define-macro")) {
      options.define_macro.push_back(std::move(*macro));
    } else if (auto header = value_of("-include", "--pre-include")) {
      options.pre_include.push_back(std::move(*header));
    } else if (auto arch = value_of("-arch", "--gpu-architecture")) {
      options.arch = std::move(*arch);
    } else {
      options.extra_flags.push_back(given[i]);
    }
  }
}

bool should_embed_ptx() { return setting_is_on("CUPOLA_EMBED_PTX"); }

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace detail
}  // namespace cupola
