#include "tuning/report.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <cupola/core/simulator.hpp>
#include <cupola/core/text.hpp>
#include <nlohmann/json.hpp>

#include "tuning/search_space.hpp"

namespace cupola {
namespace {

bool is_timed(const TuneRow& row) { return row.status == TuneRow::Status::Timed; }

std::string as_xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text))
    escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string{c};
  return escaped;
}

}  // namespace

std::string_view to_string(TuneRow::Status status) {
  constexpr std::string_view kNames[] = {"timed", "did not compile", "did not launch",
                                         "wrong result"};
  return kNames[static_cast<int>(status)];
}

std::string detail::table_of(const std::vector<TuneRow>& rows, std::size_t most) {
  const std::span shown{rows.data(), std::min(rows.size(), most)};
  std::vector<std::string> lines(shown.size() + 1);
  for (std::size_t column = 0; column < rows[0].variant.values.size(); ++column) {
    std::vector<std::string> cells{rows[0].variant.values[column].first};
    for (const TuneRow& row : shown)
      cells.push_back(printable(to_text(row.variant.values[column].second)));
    const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (std::size_t i = 0; i < cells.size(); ++i)
      lines[i] += fmt::format("{:>{}}  ", cells[i], width);
  }
  std::string text = lines[0] + fmt::format("{:>12}  {:>8}\n", "median us", "spread");
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const TuneRow& row = shown[i];
    text += lines[i + 1] +
            (is_timed(row) ? fmt::format("{:>12.2f}  {:>8.2f}\n", row.median_us, row.spread_us)
                           : fmt::format("{}: {}\n", to_string(row.status), printable(row.reason)));
  }
  return shown.size() < rows.size()
             ? text + fmt::format("and {} more\n", rows.size() - shown.size())
             : text;
}

std::string TuneResult::table() const {
  return detail::table_of(rows) + (was_remembered ? "This winner was remembered.\n" : "") +
         (simulator::is_enabled() ? "These are the simulator's times.\n" : "");
}

std::string TuneResult::json() const {
  using Json = nlohmann::ordered_json;
  Json all = Json::array();
  for (const TuneRow& row : rows) {
    Json values = Json::object();
    for (const auto& entry : row.variant.values)
      std::visit([&](const auto& value) { values[entry.first] = value; }, entry.second);
    all.push_back({{"variant", values}, {"status", to_string(row.status)}});
    all.back().update(is_timed(row)
                          ? Json{{"median_us", row.median_us}, {"spread_us", row.spread_us}}
                          : Json{{"reason", row.reason}});
  }
  const Json report{{"kernel", kernel.name()},
                    {"best", all[0]["variant"]},
                    {"remembered", was_remembered},
                    {"simulated", simulator::is_enabled()},
                    {"rows", all}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string TuneResult::plot() const {
  constexpr std::size_t kMostBars = 30;
  constexpr double kLetterWidth = 7.3;
  constexpr double kLongestBar = 420;
  constexpr std::size_t kRowHeight = 20;
  const std::size_t timed = std::ranges::count_if(rows, is_timed);
  const std::span shown{rows.data(), std::min(timed, kMostBars)};
  const std::string title =
      fmt::format("{}: the fastest {} of {} variants, in microseconds{}", kernel.name(),
                  shown.size(), rows.size(), simulator::is_enabled() ? " on the simulator" : "");
  double left = 0;
  for (const TuneRow& row : shown)
    left = std::max(left, 20 + kLetterWidth * static_cast<double>(row.variant.describe().size()));

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{:.0f}" height="{}" font-family="monospace" font-size="12">)"
      "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n<text x=\"10\" y=\"20\" "
      "font-weight=\"bold\">{}</text>\n",
      std::max(left + kLongestBar + 90, 20 + kLetterWidth * static_cast<double>(title.size())),
      45 + kRowHeight * shown.size(), as_xml_text(title));
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const double length = kLongestBar * shown[i].median_us / std::max(shown.back().median_us, 1e-9);
    const std::size_t top = 35 + kRowHeight * i;
    svg += fmt::format(
        R"(<text x="10" y="{0}">{1}</text><rect x="{2:.1f}" y="{3}" width="{4:.1f}" height="15" fill="{5}"/><text x="{6:.1f}" y="{0}">{7:.2f}</text>)"
        "\n",
        top + 12, as_xml_text(shown[i].variant.describe()), left, top, length,
        i == 0 ? "#1a7f37" : "#8c9bab", left + length + 6, shown[i].median_us);
  }
  return svg + "</svg>\n";
}

}  // namespace cupola
