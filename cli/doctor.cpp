#include <algorithm>

#include <cupola/code/program.hpp>
#include <cupola/core/installation.hpp>
#include <cupola/device/device.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace cupola::cli {
namespace {

struct DoctorOptions {
  bool json = false;
};

Json doctor_json(const std::vector<Component>& components, const std::vector<Device>& devices) {
  Json report{{"version", version()}, {"components", Json::array()}, {"devices", Json::array()}};
  for (const Component& part : components) {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json{} : Json(text); };
    report["components"].push_back({{"name", part.name},
                                    {"path", or_null(part.path)},
                                    {"version", or_null(part.version)},
                                    {"problem", or_null(part.problem)}});
  }
  for (const Device device : devices) {
    report["devices"].push_back(
        {{"id", device.id()}, {"name", device.name()}, {"arch", "sm_" + device.arch()}});
  }
  return report;
}

int doctor(const DoctorOptions& options) {
  std::vector<Component> components = inspect_installation();
  components.push_back(inspect_precompiled_headers());
  const std::vector<Device> devices = is_available() ? Device::all() : std::vector<Device>{};
  if (options.json) {
    print_json(doctor_json(components, devices));
  } else {
    fmt::print("{:<10} {}\n", "cupola", version());
    for (const Component& part : components) {
      if (part.path.empty()) {
        fmt::print("{:<10} missing\n", part.name);
      } else {
        fmt::print("{:<10} {} ({})\n", part.name, part.path.native(),
                   part.version.empty() ? "unusable" : part.version);
      }
      if (!part.problem.empty()) fmt::print("{:<10} {}\n", "", part.problem);
    }
    for (const Device device : devices) {
      fmt::print("device {:<3} {} (sm_{})\n", device.id(), device.name(), device.arch());
    }
  }
  const auto is_sound = [](const Component& part) {
    return part.problem.empty() || part.is_optional;
  };
  return std::ranges::all_of(components, is_sound) ? 0 : kExitFailure;
}

}  // namespace

void add_doctor(const Command& cupola) {
  const auto options = std::make_shared<DoctorOptions>();
  cupola.subcommand("doctor", "Show which driver, compilers and headers were found")
      .flag("--json", options->json, "Print JSON")
      .run(options, doctor);
}

}  // namespace cupola::cli
