#include "ptx/load/unit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "ptx/limits.hpp"
#include "ptx/load/body.hpp"
#include "ptx/load/builder.hpp"
#include "ptx/load/literal.hpp"

namespace cupola::sim::ptx {
namespace {

class UnitParser {
 public:
  UnitParser(std::string_view text, Linker& linker) : lexer_(text), linker_(linker) {}

  void parse(LoadOptions options, int newest_version) {
    parse_version(newest_version);
    parse_target(options);
    if (!lexer_.accept(".address_size") || !lexer_.accept("64")) {
      lexer_.fail("expected '.address_size 64'");
    }
    while (!lexer_.at(Token::Kind::kEnd)) {
      if (skip_annotation(lexer_)) continue;
      if (lexer_.at(".alias")) throw_unsupported(lexer_.line(), "function aliases (.alias)");
      const Linkage linkage = parse_linkage();
      if (lexer_.at(".entry") || lexer_.at(".func")) {
        parse_function(linkage);
      } else if (!parse_static_variables(lexer_, linkage, scope_, linker_)) {
        lexer_.fail_expecting("a function or a variable");
      }
    }
  }

 private:
  void parse_version(int newest) {
    lexer_.expect(".version");
    const std::string_view text = lexer_.peek().text;
    int16_t major = 0;
    const char* begin = text.data();
    const char* end = begin + text.size();
    const char* dot = std::from_chars(begin, end, major).ptr;
    if (major == 0 || end - dot != 2 || dot[0] != '.' || dot[1] < '0' || dot[1] > '9') {
      lexer_.fail_expecting("a version such as 9.0");
    }
    version_ = major * 10 + (dot[1] - '0');
    if (version_ > newest) {
      throw LoadError(LoadError::Kind::kVersionTooNew, lexer_.line(),
                      fmt::format("PTX version {} is newer than {}.{}, the newest supported", text,
                                  newest / 10, newest % 10));
    }
    lexer_.take();
  }

  void parse_target(LoadOptions options) {
    lexer_.expect(".target");
    const std::string_view name = lexer_.peek().text;
    if (!name.starts_with("sm_")) lexer_.fail_expecting("a target such as sm_90");
    const char* suffix = std::from_chars(name.data() + 3, name.data() + name.size(), target_).ptr;
    const bool exact = suffix != name.data() + name.size();
    if (target_ == 0 || target_ > options.compute_capability ||
        (exact && target_ != options.compute_capability)) {
      lexer_.fail(fmt::format("the PTX is for {}, and the device is sm_{}", name,
                              options.compute_capability));
    }
    lexer_.take();
    while (lexer_.accept(",")) lexer_.expect_name();
  }

  Linkage parse_linkage() {
    if (lexer_.accept(".visible")) return Linkage::kVisible;
    if (lexer_.accept(".extern")) return Linkage::kExtern;
    if (lexer_.accept(".weak") || lexer_.accept(".common")) return Linkage::kWeak;
    return Linkage::kPrivate;
  }

  void parse_function(Linkage linkage) {
    Function function{
        .line = lexer_.line(), .is_kernel = lexer_.take().text == ".entry", .unit = linker_.unit()};
    const auto results = function.is_kernel ? std::vector<Declaration>{} : parse_parameters(lexer_);
    const std::string_view name = lexer_.expect_name();
    function.name = name;
    KernelInfo info{.name = function.name, .ptx_version = version_, .target = target_};

    FunctionBuilder builder{function, linker_};
    Scope parameters{&scope_};
    const auto place = [&](const Declaration& parameter, auto& registers) {
      const Symbol symbol = function.is_kernel ? place_kernel_parameter(parameter, info)
                                               : builder.place_in_frame(parameter, Space::kParam);
      Symbol named = symbol;
      if (parameter.in_register) {
        if (function.is_kernel) lexer_.fail("a kernel's parameter cannot be a register");
        if (!parameter.extents.empty())
          throw_unsupported(parameter.line, "vector parameters in registers");
        named = {.index = builder.add_registers(parameter.line), .type = parameter.type};
        registers.push_back({named.index, {symbol.index, symbol.size}});
      }
      if (parameter.name != "_") parameters.declare(parameter.line, parameter.name, named);
      return Parameter{symbol.index, symbol.size};
    };
    for (const Declaration& result : results)
      function.signature.results.push_back(place(result, builder.register_results));
    for (const Declaration& argument : parse_parameters(lexer_)) {
      (function.is_kernel ? info.parameters : function.signature.arguments)
          .push_back(place(argument, builder.register_arguments));
    }
    const uint32_t register_limit = parse_tuning_directives(info);

    const Symbol symbol = linker_.declare_function(name, function, linkage, scope_);
    if (lexer_.accept(";")) return;
    if (linkage == Linkage::kExtern) lexer_.fail_expecting("';'");
    builder.index = symbol.index;
    parse_or_refuse_body(parameters, builder);
    info.local_bytes = function.local_bytes;
    info.registers = std::min(std::max(function.registers, 16U), register_limit);
    linker_.define_function(symbol, std::move(function), linkage, std::move(info));
  }

  /// What the simulator lacks stops only the kernels that can reach it, when they are launched.
  void parse_or_refuse_body(const Scope& parameters, FunctionBuilder& builder) {
    const Lexer start = lexer_;
    try {
      parse_body(lexer_, parameters, builder);
    } catch (const LoadError& error) {
      if (error.kind() != LoadError::Kind::kUnsupported) throw;
      Function& function = builder.function();
      function.refusal = error.what();
      function.code.assign(1, {});
      function.calls.clear();
      lexer_ = start;
      size_t depth = 0;
      do {
        if (lexer_.at(Token::Kind::kEnd)) lexer_.fail_expecting("'}'");
        const std::string_view token = lexer_.take().text;
        depth = depth + (token == "{") - (token == "}");
      } while (depth > 0);
    }
  }

  static Symbol place_kernel_parameter(const Declaration& parameter, KernelInfo& info) {
    const uint64_t offset =
        align_up(kParameterBankOffset + info.parameter_bytes, parameter.alignment) -
        kParameterBankOffset;
    if (offset + parameter.size > kMaxParameterBytes) {
      throw_invalid(parameter.line, fmt::format("the parameters of '{}' take more than {} bytes",
                                                info.name, kMaxParameterBytes));
    }
    info.parameter_bytes = offset + parameter.size;
    return {.kind = Symbol::Kind::kKernelParam,
            .index = static_cast<uint32_t>(offset),
            .size = static_cast<uint32_t>(parameter.size),
            .space = Space::kParam};
  }

  /// Returns the most registers to report.
  uint32_t parse_tuning_directives(KernelInfo& info) {
    // With more, an estimate could forbid a block of 1024 threads that hardware would run.
    uint32_t register_limit = 64;
    while (lexer_.at(Token::Kind::kDirective)) {
      if (lexer_.accept(".maxntid")) {
        info.max_threads = parse_shape();
      } else if (lexer_.accept(".reqntid")) {
        info.required_threads = parse_shape();
      } else if (lexer_.accept(".reqnctapercluster")) {
        info.required_cluster = parse_shape();
      } else if (lexer_.accept(".explicitcluster")) {
        info.explicit_cluster = true;
      } else if (lexer_.accept(".blocksareclusters")) {
        info.grid_counts_clusters = true;
      } else if (lexer_.accept(".maxclusterrank")) {
        info.max_cluster_rank = parse_extent();
      } else if (lexer_.accept(".maxnreg")) {
        register_limit = std::min(register_limit, parse_extent());
      } else if (lexer_.accept(".minnctapersm") || lexer_.accept(".maxnctapersm")) {
        parse_extent();
      } else if (!lexer_.accept(".noreturn") && !skip_annotation(lexer_)) {
        throw_unsupported(lexer_.line(), fmt::format("the directive {}", lexer_.peek().text));
      }
    }
    return register_limit;
  }

  uint32_t parse_extent() { return parse_count(lexer_, 1 << 20); }

  Dim3 parse_shape() {
    Dim3 shape{parse_extent(), 1, 1};
    for (size_t axis = 1; axis < 3 && lexer_.accept(","); ++axis) shape[axis] = parse_extent();
    return shape;
  }

  Lexer lexer_;
  Linker& linker_;
  Scope scope_;
  int version_ = 0;
  int target_ = 0;
};

}  // namespace

void parse_unit(const Unit& unit, LoadOptions options, Linker& linker) {
  const int newest_version = unit.is_from_cubin ? kNewestVersionInCubin : kNewestVersion;
  UnitParser{unit.text, linker}.parse(options, newest_version);
}

}  // namespace cupola::sim::ptx
