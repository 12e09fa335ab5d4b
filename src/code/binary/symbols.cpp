#include "code/binary/symbols.hpp"

#include <algorithm>
#include <cctype>

#include "code/binary/binary_info.hpp"
#include "code/binary/cubin.hpp"
#include "code/binary/fatbin.hpp"

namespace cupola::detail {
namespace {

/// Hands out the words and the punctuation of PTX, without its comments and strings.
class PtxWords {
 public:
  explicit PtxWords(std::string_view ptx) : rest_(ptx) {}

  /// Empty at the end.
  std::string_view next() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//")) {
        skip_past("\n");
      } else if (rest_.starts_with("/*")) {
        skip_past("*/");
      } else if (rest_[0] == '"') {
        skip_past("\"");
      } else if (const std::string_view word = take(); word[0] > ' ') {
        return word;
      }
    }
    return {};
  }

  static bool is_name(std::string_view word) { return is_letter(word[0]) && !is_digit(word[0]); }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_letter(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%';
  }

  void skip_past(std::string_view end) {
    const std::size_t at = rest_.find(end, 1);
    rest_.remove_prefix(at == std::string_view::npos ? rest_.size() : at + end.size());
  }

  std::string_view take() {
    std::size_t size = 1;
    if (is_letter(rest_[0]) || rest_[0] == '.') {
      while (size < rest_.size() &&
             (is_letter(rest_[size]) || (is_digit(rest_[0]) && rest_[size] == '.')))
        ++size;
    }
    const std::string_view word = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return word;
  }

  std::string_view rest_;
};

/// Reads what follows ".global" or ".const", through its semicolon.
void read_ptx_variables(PtxWords& words, std::vector<CodeVariable>& variables) {
  std::size_t element_size = 0;
  std::size_t offset = 0;
  int depth = 0;
  bool wants_name = true;
  for (auto word = words.next(); !word.empty() && word != ";"; word = words.next()) {
    depth += (word == "{" || word == "(") - (word == "}" || word == ")");
    if (word == ",") {
      wants_name = depth == 0;
      offset = wants_name ? 0 : offset + element_size;
    } else if (word.size() > 2 && word[0] == '.' && word[1] != 'v' &&
               std::isdigit(static_cast<unsigned char>(word[2]))) {
      element_size = std::strtoul(std::string{word.substr(2)}.c_str(), nullptr, 10) / 8;
    } else if (!PtxWords::is_name(word) || element_size == 0) {
      continue;
    } else if (std::exchange(wants_name, false)) {
      variables.push_back({std::string{word}, {}});
    } else if (word != "generic") {
      variables.back().addresses.push_back({offset, element_size});
    }
  }
}

std::vector<CodeVariable> variables_in_ptx(std::string_view ptx) {
  std::vector<CodeVariable> variables;
  PtxWords words{ptx};
  std::string_view before;
  int depth = 0;
  for (auto word = words.next(); !word.empty(); before = word, word = words.next()) {
    depth += (word == "{" || word == "(") - (word == "}" || word == ")");
    if (depth == 0 && (word == ".global" || word == ".const") && before != ".extern")
      read_ptx_variables(words, variables);
  }
  return variables;
}

bool ptx_has_grid_of_clusters(std::string_view ptx, std::string_view symbol) {
  PtxWords words{ptx};
  bool is_in_header = false;
  for (auto word = words.next(); !word.empty(); word = words.next()) {
    if (word == ".entry") is_in_header = words.next() == symbol;
    if (is_in_header && word == ".blocksareclusters") return true;
  }
  return false;
}

/// Every entry of a fatbin comes from the same source, so the first speaks for all.
template <class Read>
auto read_either(std::string_view code, const Read& read)
    -> std::optional<std::invoke_result_t<Read, CodeType, std::string_view>> {
  const auto type = recognise_code(code);
  if (!type) return std::nullopt;
  if (type != CodeType::Fatbin) return read(*type, code);
  const std::vector<FatbinEntry> entries = fatbin_entries(code, "the fatbin");
  if (entries.empty()) return std::nullopt;
  return read(entries[0].type, entries[0].code);
}

}  // namespace

std::optional<std::vector<CodeVariable>> variables_in(std::string_view code) {
  return read_either(code, [](CodeType type, std::string_view bytes) {
    std::vector<CodeVariable> variables;
    if (type == CodeType::Ptx) {
      variables = variables_in_ptx(bytes);
    } else {
      for (const Cubin::Variable& variable : Cubin{bytes}.variables()) {
        variables.push_back({variable.symbol, {}});
        for (const std::size_t slot : variable.address_slots)
          variables.back().addresses.push_back({slot, sizeof(void*)});
      }
    }
    std::erase_if(variables, [](const CodeVariable& variable) {
      return variable.symbol.starts_with("$str") || variable.symbol.starts_with("__cudart_") ||
             variable.symbol.starts_with("__unnamed_");
    });
    return variables;
  });
}

std::optional<bool> has_grid_of_clusters(std::string_view code, const std::string& symbol) {
  return read_either(code, [&](CodeType type, std::string_view bytes) {
    return type == CodeType::Ptx ? ptx_has_grid_of_clusters(bytes, symbol)
                                 : Cubin{bytes}.has_grid_of_clusters(symbol);
  });
}

}  // namespace cupola::detail
