#include "code/compile/clean_headers.hpp"

#include <algorithm>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

std::string with_includes_pointed(std::string_view text, const Includes& includes,
                                  const std::vector<std::string>& copies) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    std::string_view operand = trimmed(line);
    const bool is_include =
        operand.starts_with('#') && take_word(operand = operand.substr(1)) == "include";
    const auto header = is_include ? header_name_in(operand) : std::nullopt;
    const auto found = header ? includes.find(*header) : includes.end();
    if (found == includes.end()) {
      result += line;
      continue;
    }
    // What follows the name stays, since it may open a comment.
    const char* rest = trimmed(operand).data() + header->name.size() + 2;
    result += fmt::format("#include \"{}\"", copies[found->second]).append(rest, line.end());
  }
  return result;
}

}  // namespace

CleanFiles clean_files(
    const Compilation& compilation, const HeaderScan& scan,
    const std::function<std::string(const UserHeader&, std::size_t)>& name_copy) {
  if (std::ranges::none_of(scan.headers, &UserHeader::was_cleaned)) {
    return {std::string{compilation.source}, compilation.options.headers};
  }
  std::vector<std::string> copies;
  copies.reserve(scan.headers.size());
  for (const UserHeader& header : scan.headers) {
    copies.push_back(header.is_in_memory ? header.path : name_copy(header, copies.size()));
  }
  CleanFiles files{with_includes_pointed(compilation.source, scan.includes, copies),
                   compilation.options.headers};
  for (std::size_t i = 0; i < copies.size(); ++i) {
    const UserHeader& header = scan.headers[i];
    files.headers[copies[i]] =
        line_directive(header.path) + with_includes_pointed(header.text, header.includes, copies);
  }
  // These are named by an option or a macro, where there is no directive to point elsewhere.
  for (const auto& [name, index] : scan.indirect_includes) {
    files.headers.emplace(name, fmt::format("#include \"{}\"\n", copies[index]));
  }
  return files;
}

}  // namespace cupola::detail
