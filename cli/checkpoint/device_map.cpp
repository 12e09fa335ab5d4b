#include "checkpoint/device_map.hpp"

#include <sstream>

#include <cupola/core/error.hpp>
#include <cupola/core/text.hpp>

namespace cupola::cli {

checkpoint::GpuMapping parse_device_map(const std::optional<std::string>& text) {
  checkpoint::GpuMapping mapping;
  if (!text) return mapping;
  std::istringstream pairs{*text + ","};
  for (std::string pair; std::getline(pairs, pair, ',');) {
    const std::size_t sign = pair.find('=');
    if (sign == pair.npos) {
      throw ValueError("--device-map takes OLD=NEW pairs of UUIDs, not '" + printable(pair) + "'");
    }
    const Uuid from = Uuid::parse(pair.substr(0, sign));
    if (!mapping.emplace(from, Uuid::parse(pair.substr(sign + 1))).second) {
      throw ValueError("--device-map moves GPU " + from.str() + " twice");
    }
  }
  return mapping;
}

}  // namespace cupola::cli
