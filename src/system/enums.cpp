#include <cupola/system/enums.hpp>

#include "core/failure.hpp"

namespace cupola::system {
namespace {

struct Spelling {
  std::string_view member;
  std::int64_t value;
};

std::vector<Enumerator> in_snake_case(std::initializer_list<Spelling> members) {
  std::vector<Enumerator> renamed;
  for (const auto& [member, value] : members) {
    std::string name;
    for (const unsigned char letter : member) {
      const bool is_capital = letter >= 'A' && letter <= 'Z';
      if (is_capital && !name.empty()) name += '_';
      name += static_cast<char>(is_capital ? letter - 'A' + 'a' : letter);
    }
    renamed.push_back({std::move(name), value});
  }
  return renamed;
}

}  // namespace

std::span<const Enumerator> enumerators(std::string_view enumeration) {
#define V(Member, number) {#Member, number},
#define ENUM(Name, members)                                               \
  if (enumeration == #Name) {                                             \
    static const auto& list = *new std::vector(in_snake_case({members})); \
    return list;                                                          \
  }
#include <cupola/system/enums.def>
#undef ENUM
#undef V
  detail::fail<ValueError>("there is no enumeration named '{}'", enumeration);
}

}  // namespace cupola::system
