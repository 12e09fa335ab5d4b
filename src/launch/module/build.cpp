#include "launch/module/build.hpp"

#include <algorithm>

#include "code/binary/cubin.hpp"
#include "code/compile/header_scan.hpp"
#include "code/compile/source_text.hpp"
#include "code/signature/type_names.hpp"
#include "code/signature/type_probe.hpp"
#include "core/failure.hpp"
#include "launch/packing.hpp"

namespace cupola::detail {
namespace {

/// "gemm" of "ops::gemm<128, 64>".
std::string_view last_identifier(std::string_view name) {
  name = trimmed(name.substr(0, name.find('<')));
  return name.substr(name.rfind(':') + 1);
}

/// The toolkit's headers define constants and empty objects as variables.
bool is_in_a_library(std::string_view name) {
  return std::ranges::any_of(
      std::array{"cuda::", "std::", "cub::", "thrust::", "cooperative_groups::", "nvcuda::"},
      [&](const char* library) { return name.starts_with(library); });
}

bool has_kernel(const ObjectCode& code, std::string_view symbol) {
  return std::ranges::count(code.signatures(), symbol, &Signature::symbol) > 0;
}

std::string describe_all(Arguments arguments) {
  std::vector<std::string> parts;
  for (const Argument& argument : arguments.list) parts.push_back(describe_argument(argument));
  return parts.empty() ? "no arguments" : join(parts);
}

std::string advice_to_instantiate(std::vector<std::string> expressions) {
  for (std::string& expression : expressions) expression = in_quotes(expression);
  return fmt::format("load the module with instantiate=[{}]", join(expressions));
}

}  // namespace

std::string own_target(Device device) {
  return "sm_" + device.arch() + (std::stoi(device.arch()) >= 90 ? "a" : "");
}

ModuleBuild::ModuleBuild(Program program, ModuleOptions options)
    : program_(std::move(program)),
      options_(std::move(options)),
      main_(compile_with(options_.instantiate)) {}

Compilation ModuleBuild::compilation(CodeType target, std::vector<std::string> expressions,
                                     std::string epilogue) const {
  Compilation result = resolve(
      *program_, options_.compile,
      {target, std::move(expressions), options_.cache.get(), options_.uses_precompiled_headers});
  result.epilogue = std::move(epilogue);
  return result;
}

ObjectCode ModuleBuild::compile_with(std::vector<std::string> expressions) const {
  const std::string includes = includes_for(join(expressions));
  return compile(compilation(CodeType::Cubin, std::move(expressions),
                             includes.empty() ? "" : "\n\n" + includes))
      .code;
}

const std::string& ModuleBuild::source_text() {
  if (!source_text_) {
    const Compilation plain = compilation(CodeType::Cubin, {}, {});
    source_text_ = users_code(plain, scan_headers(plain, ScanPurpose::Compiling));
  }
  return *source_text_;
}

std::vector<const Signature*> ModuleBuild::kernels_named(std::string_view name,
                                                         bool with_instances) const {
  std::vector<const Signature*> exact;
  std::vector<const Signature*> in_namespaces;
  for (const Signature& signature : main_.signatures()) {
    std::string own = as_expression(signature.name());
    if (with_instances && name.find('<') == name.npos)
      own.erase(std::min(own.find('<'), own.size()));
    if (signature.symbol == name || own == name) exact.push_back(&signature);
    if (own.ends_with(fmt::format("::{}", name))) in_namespaces.push_back(&signature);
  }
  return exact.empty() ? in_namespaces : exact;
}

bool ModuleBuild::may_have(std::string_view name) {
  if (main_.symbol_mapping().contains(name) || !kernels_named(name, true).empty()) return true;
  const std::string_view word = last_identifier(name);
  return program_ && !word.empty() && find_word(source_text(), word) != std::string::npos;
}

Kernel ModuleBuild::hand_out(const std::string& symbol) {
  is_in_use_ = true;
  return main_.kernel(symbol);
}

std::optional<Kernel> ModuleBuild::plain_kernel(const std::string& name) {
  if (main_.symbol_mapping().contains(name)) return hand_out(name);
  const std::vector<const Signature*> named = kernels_named(name, !program_);
  if (named.size() != 1) return std::nullopt;
  // A template of the same name would not show among the kernels.
  if (program_ && std::ranges::count(likely_kernel_names(source_text()), name) > 1 &&
      named[0]->symbol.starts_with("_Z") &&
      find_word(source_text(), "template") != std::string::npos) {
    return std::nullopt;
  }
  return hand_out(named[0]->symbol);
}

Kernel ModuleBuild::kernel(const std::string& name) {
  const std::vector<const Signature*> named = kernels_named(name, false);
  if (named.size() == 1) return hand_out(named[0]->symbol);
  const bool is_new = program_ && name.ends_with('>') && !main_.symbol_mapping().contains(name);
  return is_new ? instantiate(name) : hand_out(name);
}

Kernel ModuleBuild::kernel_for(const std::string& name, Arguments arguments) {
  if (!may_have(name)) return hand_out(name);  // Which fails, and lists the kernels.
  return program_ ? deduce(name, arguments) : choose_compiled(name, arguments);
}

Kernel ModuleBuild::deduce(const std::string& name, Arguments arguments) {
  std::vector<ArgumentType> types;
  std::ranges::transform(arguments.list, std::back_inserter(types), ArgumentType::of);
  const Deduction deduction{source_text(), name, std::move(types)};
  const auto ask = [&](std::string epilogue) {
    Compilation question = compilation(CodeType::Ptx, {}, std::move(epilogue));
    question.options.relocatable_device_code = true;
    question.options.debug = question.options.lineinfo = {};
    question.needs_types = question.embeds_ptx = false;
    return compile(question).code;
  };

  const ObjectCode ptx = ask(deduction.epilogue());
  const Signature* chosen = deduction.answer_in(ptx);
  if (!chosen) {
    std::string reason;
    try {
      ask(deduction.failing_epilogue());
    } catch (const CompileError& error) {
      reason = " The compiler said:\n" + error.log();
    }
    fail<TypeError>(
        "{0}: no kernel of this name takes {1}. If the arguments do not settle a template, name "
        "its types and values, as in \"{2}<float, 128>\".{3}",
        name, describe_all(arguments), last_identifier(name), reason);
  }
  deduction.require_known_pointees(ptx, *chosen);
  if (has_kernel(main_, chosen->symbol)) return hand_out(chosen->symbol);

  // An internal symbol differs from one compile to the next.
  const std::string description = demangle(chosen->symbol);
  const std::string instance = as_expression(chosen->name());
  for (const Signature* known : kernels_named(instance, false)) {
    if (parameter_types_in(demangle(known->symbol)) == parameter_types_in(description))
      return hand_out(known->symbol);
  }
  try {
    return instantiate(instance);
  } catch (const CompileError& error) {
    const auto parameters = parameter_types_in(description);
    if (!parameters || error.log().find("overloaded function") == std::string::npos) throw;
    return instantiate(
        as_expression(fmt::format("static_cast<void (*)({})>({})", join(*parameters), instance)));
  }
}

Kernel ModuleBuild::choose_compiled(const std::string& name, Arguments arguments) {
  const std::vector<const Signature*> named = kernels_named(name, true);
  std::vector<const Signature*> fitting;
  std::string listing;
  for (const Signature* signature : named) {
    listing += "\n  " + signature->describe();
    try {
      const PackedArguments checked{*signature, name, arguments.list};
      fitting.push_back(signature);
    } catch (const TypeError&) {
      continue;
    } catch (const Error&) {
      fitting.push_back(signature);  // The types suit, and the launch will say what else is wrong.
    }
  }
  if (named.size() == 1) return hand_out(named[0]->symbol);
  if (fitting.size() == 1) return hand_out(fitting[0]->symbol);
  fail<TypeError>("{}: {} of the compiled kernels take {}. They are:{}", name,
                  fitting.empty() ? "none" : "several", describe_all(arguments), listing);
}

Kernel ModuleBuild::instantiate(const std::string& expression) {
  if (const auto known = extras_.find(expression); known != extras_.end())
    return known->second.kernel(expression);
  if (!is_in_use_) {
    std::vector<std::string> all = options_.instantiate;
    all.push_back(expression);
    main_ = compile_with(std::move(all));
    return hand_out(expression);
  }
  ObjectCode extra = compile_with({expression});
  const std::string& symbol = extra.symbol_mapping().at(expression);
  if (has_kernel(main_, symbol)) return hand_out(symbol);
  for (const auto& [other, code] : extras_) {
    if (has_kernel(code, symbol)) return code.kernel(symbol);
  }
  require_no_shared_state(extra, expression);
  return extras_.emplace(expression, std::move(extra)).first->second.kernel(expression);
}

void ModuleBuild::require_no_shared_state(const ObjectCode& extra, const std::string& expression) {
  std::string names;
  std::string assertions;
  for (const Cubin::Variable& variable : Cubin{extra.code()}.variables()) {
    const std::string name = as_expression(demangle(variable.symbol));
    const bool is_users =
        !is_in_a_library(name) &&
        find_word(source_text(), last_identifier(name.substr(name.rfind(':') + 1))) !=
            std::string::npos;
    const bool is_its_own =
        name.starts_with(last_identifier(expression)) && name.find(")::") != name.npos;
    if (!is_users || is_its_own || (variable.is_constant && !has_given_variable_)) continue;
    names += (names.empty() ? "" : ", ") + name;
    assertions += fmt::format("static_assert(sizeof(__cupola_is_const({})) == 1, \"\");\n", name);
  }
  if (names.empty()) return;
  try {
    compile(compilation(CodeType::Ptx, {},
                        "\n\ntemplate <class __T> __device__ int __cupola_is_const(__T&);\n"
                        "template <class __T> __device__ char __cupola_is_const(const __T&);\n" +
                            assertions));
  } catch (const CompileError&) {
    std::vector<std::string> all;
    for (const auto& [known, symbol] : main_.symbol_mapping()) all.push_back(known);
    all.push_back(expression);
    fail<StateError>(
        "{} would be compiled apart from the kernels already in use, and have its own copy of {}: "
        "{}",
        expression, names, advice_to_instantiate(all));
  }
}

Buffer ModuleBuild::global(std::string_view name, Device device) {
  if (!extras_.empty()) {
    std::vector<std::string> all;
    for (const auto& [expression, symbol] : main_.symbol_mapping()) all.push_back(expression);
    for (const auto& [expression, code] : extras_) all.push_back(expression);
    fail<StateError>("each template that was compiled apart has its own copy of '{}': {}", name,
                     advice_to_instantiate(all));
  }
  Buffer variable = main_.global(name, device);
  is_in_use_ = has_given_variable_ = true;
  return variable;
}

}  // namespace cupola::detail
