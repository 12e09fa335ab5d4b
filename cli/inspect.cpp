#include <cupola/code/object_code.hpp>
#include <cupola/core/text.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace cupola::cli {
namespace {

struct InspectOptions {
  std::string file;
  bool json = false;
};

Json inspect_json(const ObjectCode& code) {
  Json kernels = Json::array();
  for (const Signature& signature : code.signatures()) {
    Json parameters = Json::array();
    for (const Parameter& parameter : signature.parameters) {
      parameters.push_back({{"type", parameter.describe()},
                            {"size", parameter.size == 0 ? Json{} : Json(parameter.size)}});
    }
    kernels.push_back(
        {{"name", signature.name()}, {"symbol", signature.symbol}, {"parameters", parameters}});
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
  if (options.json) {
    print_json(inspect_json(code));
    return 0;
  }
  fmt::print("{}: {}{}, {} bytes\n", printable(code.name()), to_string(code.type()),
             code.arch().empty() ? "" : " for " + code.arch(), code.code().size());
  for (const Signature& signature : code.signatures()) {
    fmt::print("  kernel {}\n", printable(signature.describe()));
  }
  for (const auto& [expression, symbol] : code.symbol_mapping()) {
    fmt::print("  name   {} = {}\n", printable(expression), printable(symbol));
  }
  return 0;
}

}  // namespace

void add_inspect(const Command& cupola) {
  const auto options = std::make_shared<InspectOptions>();
  cupola.subcommand("inspect", "List the kernels, signatures and architecture of compiled code")
      .required("file", options->file, "A code file, a cubin or PTX")
      .flag("--json", options->json, "Print JSON")
      .run(options, inspect);
}

}  // namespace cupola::cli
