#include <algorithm>

#include <cupola/code/object_code.hpp>
#include <cupola/core/error.hpp>
#include <cupola/core/text.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace cupola::cli {
namespace {

struct InspectOptions {
  std::string file;
  bool json = false;
};

/// Empty where the code is still to be linked, or is PTX that this machine cannot assemble.
std::vector<KernelResources> resources_of(const ObjectCode& code) {
  try {
    return code.resources();
  } catch (const Error& error) {
    if (code.type() == CodeType::Cubin) throw;
    fmt::print(stderr, "Registers and shared memory are unknown: {}\n", error.what());
    return {};
  }
}

const KernelResources* find_resources(const std::vector<KernelResources>& all,
                                      const Signature& signature) {
  const auto found = std::ranges::find(all, signature.symbol, &KernelResources::symbol);
  return found == all.end() ? nullptr : &*found;
}

Json inspect_json(const ObjectCode& code, const std::vector<KernelResources>& resources) {
  Json kernels = Json::array();
  for (const Signature& signature : code.signatures()) {
    Json parameters = Json::array();
    for (const Parameter& parameter : signature.parameters) {
      parameters.push_back({{"type", parameter.describe()},
                            {"size", parameter.size == 0 ? Json{} : Json(parameter.size)}});
    }
    kernels.push_back(
        {{"name", signature.name()}, {"symbol", signature.symbol}, {"parameters", parameters}});
    if (const KernelResources* used = find_resources(resources, signature)) {
      kernels.back().update({{"registers", used->registers},
                             {"stack_bytes", used->stack_bytes},
                             {"spill_instructions", used->spill_instructions},
                             {"shared_bytes", used->shared_bytes}});
    }
  }
  return {{"name", code.name()},
          {"type", to_string(code.type())},
          {"arch", code.arch().empty() ? Json{} : Json(code.arch())},
          {"size", code.code().size()},
          {"kernels", kernels},
          {"symbol_mapping", code.symbol_mapping()}};
}

int inspect(const InspectOptions& options) {
  const ObjectCode code = ObjectCode::open(options.file);
  code.signatures();  // Damaged code is refused before anything is printed.
  const std::vector<KernelResources> resources = resources_of(code);
  if (options.json) {
    print_json(inspect_json(code, resources));
    return 0;
  }
  fmt::print("{}: {}{}, {} bytes\n", printable(code.name()), to_string(code.type()),
             code.arch().empty() ? "" : " for " + code.arch(), code.code().size());
  for (const Signature& signature : code.signatures()) {
    fmt::print("  kernel {}\n", printable(signature.describe()));
    if (const KernelResources* used = find_resources(resources, signature)) {
      fmt::print(
          "         {} registers, {} spill instructions, {} bytes of stack, {} bytes of shared "
          "memory\n",
          used->registers, used->spill_instructions, used->stack_bytes, used->shared_bytes);
    }
  }
  for (const auto& [expression, symbol] : code.symbol_mapping()) {
    fmt::print("  name   {} = {}\n", printable(expression), printable(symbol));
  }
  return 0;
}

}  // namespace

void add_inspect(const Command& cupola) {
  const auto options = std::make_shared<InspectOptions>();
  cupola.subcommand("inspect", "List the kernels of compiled code, with their types and resources")
      .required("file", options->file, "A code file, a cubin, a fatbin or PTX")
      .flag("--json", options->json, "Print JSON")
      .run(options, inspect);
}

}  // namespace cupola::cli
