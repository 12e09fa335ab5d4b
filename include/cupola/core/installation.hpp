#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cupola {

/// Cupola's own version.
const char* version() noexcept;

/// One of NVIDIA's parts as found on this machine.
struct Component {
  std::string name;
  std::filesystem::path path;
  std::string version;
  /// What is wrong and how to cure it; empty when the part is usable.
  std::string problem;
  /// Whether most programs work without it.
  bool is_optional = false;
};

/// Loads the driver, the compilers and the headers, and reports on each without throwing.
std::vector<Component> inspect_installation();

/// Whether a driver and at least one device are present, simulated or real.
bool is_available() noexcept;

/// Names a `site-packages` folder to search for NVIDIA's wheels. Counts until the first compile.
void add_wheel_folder(const std::filesystem::path& site_packages);

}  // namespace cupola
