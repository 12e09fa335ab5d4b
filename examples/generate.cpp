// Generates text from the file that export_llama.py wrote, with no PyTorch, Python or compiler.

#include <iostream>
#include <string>

#include <cupola/cupola.hpp>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: generate FILE TOKEN...\n";
    return 2;
  }
  std::vector<std::int64_t> ids;
  for (int i = 2; i < argc; ++i) ids.push_back(std::stoll(argv[i]));

  const cupola::Stream stream{cupola::Device{0}};
  // The two graphs share the weights and the cache of keys and values.
  const auto graphs = cupola::load_graphs(argv[1], {.device = stream.device()});
  const cupola::GraphDefinition& decode = graphs.at("decode");
  const cupola::Array<std::int64_t> prompt{ids, stream};
  const cupola::Array<std::int64_t> tokens{decode.inputs().at(0).shape.value().at(0), stream};

  graphs.at("prefill").instantiate().launch(stream, {{"prompt", prompt}});
  decode.instantiate().launch(stream, {{"tokens", tokens}});  // One launch runs the whole loop.
  for (const std::int64_t token : tokens.to_vector(stream)) std::cout << token << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
