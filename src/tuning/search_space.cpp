#include "tuning/search_space.hpp"

#include <algorithm>
#include <map>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace detail {
namespace {

constexpr std::size_t kMostCombinations = 1'000'000;

const TuneValue& value_named(const Variant& variant, std::string_view name) {
  for (const auto& [own, value] : variant.values) {
    if (own == name) return value;
  }
  fail<ValueError>("there is no parameter named '{}' to tune", name);
}

std::string with_values(std::string_view pattern, const Variant& variant) {
  std::string text;
  for (std::size_t open = 0; (open = pattern.find('{')) != pattern.npos;) {
    const std::size_t close = pattern.find('}', open);
    if (close == pattern.npos) break;
    text.append(pattern.substr(0, open)) +=
        to_text(value_named(variant, pattern.substr(open + 1, close - open - 1)));
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

std::size_t count_combinations(const std::vector<TuneParameter>& parameters) {
  std::size_t count = 1;
  for (const auto& [name, values] : parameters) {
    if (name.empty() || !std::ranges::all_of(name, is_word_character))
      fail<ValueError>("'{}' cannot be a parameter's name", name);
    if (std::ranges::count(parameters, name, &TuneParameter::name) > 1)
      fail<ValueError>("the parameter {} is given twice", name);
    if (values.empty()) fail<ValueError>("the parameter {} has no values", name);
    if ((count *= values.size()) > kMostCombinations)
      fail<ValueError>("there are more than {} combinations: give fewer values", kMostCombinations);
  }
  return count;
}

}  // namespace

std::string to_text(const TuneValue& value) {
  return std::visit([](const auto& each) { return fmt::format("{}", each); }, value);
}

SearchSpace::SearchSpace(std::string_view kernel, const TuneOptions& options) {
  std::vector<TuneParameter> parameters = options.values;
  parameters.insert(parameters.end(), options.macros.begin(), options.macros.end());
  std::map<std::pair<std::string, std::vector<std::string>>, std::size_t> places;
  const std::size_t combinations = count_combinations(parameters);
  for (std::size_t number = 0; number < combinations; ++number) {
    Variant variant;
    std::size_t stride = combinations;
    for (const auto& [name, values] : parameters) {
      stride /= values.size();
      variant.values.emplace_back(name, values[number / stride % values.size()]);
    }
    if (options.constraint && !options.constraint(variant)) continue;

    Unit unit{with_values(kernel, variant), {}};
    for (const TuneParameter& macro : options.macros)
      unit.macros.push_back(macro.name + '=' + to_text(value_named(variant, macro.name)));
    const auto [place, is_new] = places.try_emplace({unit.kernel, unit.macros}, units.size());
    if (is_new) units.push_back(std::move(unit));
    units[place->second].variants.push_back(std::move(variant));
    ++variant_count;
  }
  if (variant_count == 0) throw ValueError("no variant meets the constraint");
}

}  // namespace detail

std::int64_t Variant::operator[](std::string_view name) const {
  const auto* number = std::get_if<std::int64_t>(&detail::value_named(*this, name));
  if (!number) detail::fail<ValueError>("the parameter {} is text, not a number", name);
  return *number;
}

std::string Variant::describe() const {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const auto& [name, value] : values) parts.push_back(name + '=' + detail::to_text(value));
  return detail::join(parts, " ");
}

}  // namespace cupola
