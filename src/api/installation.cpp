#include <cupola/core/installation.hpp>

#include <cupola/core/simulator.hpp>

#include "api/compilers.hpp"
#include "api/driver.hpp"
#include "api/nvml_probe.hpp"
#include "api/toolkit.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace {

template <class Probe>
Component inspect(std::string name, Probe probe) {
  Component component{.name = std::move(name)};
  try {
    probe(component);
  } catch (const std::exception& error) {
    component.problem = error.what();
  }
  return component;
}

void probe_driver(Component& found) {
  found.path = detail::open_driver_library().path();
  const int version = detail::driver().version;
  found.version = fmt::format("CUDA {}{}", detail::cuda_version_text(version),
                              simulator::is_enabled() ? ", simulated" : "");
}

void probe_nvrtc(Component& found) {
  const detail::Toolkit& toolkit = detail::toolkit();
  found.path = toolkit.nvrtc.path();
  found.version = fmt::format("{}, {}", detail::cuda_version_text(toolkit.version), toolkit.origin);
  detail::nvrtc();
  if (const int driver = detail::installed_driver_version();
      driver > 0 && driver / 1000 < toolkit.version / 1000) {
    found.problem = fmt::format("its code needs {} or later: unset CUPOLA_TOOLKIT",
                                detail::driver_text(toolkit.version / 1000 * 1000));
  }
}

void probe_nvjitlink(Component& found) {
  found.path = detail::nvjitlink().path;
  found.version = detail::cuda_version_text(detail::nvjitlink().version);
}

void probe_headers(Component& found) {
  const detail::Toolkit& toolkit = detail::toolkit();
  if (!toolkit.include_folders.empty()) {
    found.path = toolkit.include_folders.front();
    found.version = detail::cuda_version_text(toolkit.version);
  }
  if (!toolkit.missing_header_wheels.empty()) {
    found.problem = fmt::format(
        "the CUDA {} headers of {} were not found. {}", detail::cuda_version_text(toolkit.version),
        detail::join(toolkit.missing_header_wheels), detail::advice_on_getting());
  }
}

void probe_nvcc(Component& found) {
  found.is_optional = true;
  found.path = detail::nvcc_path();
  found.version = "for files with host code";
}

}  // namespace

const char* version() noexcept { return CUPOLA_VERSION; }

std::vector<Component> inspect_installation() {
  return {inspect("driver", probe_driver),       inspect("NVRTC", probe_nvrtc),
          inspect("nvJitLink", probe_nvjitlink), inspect("headers", probe_headers),
          inspect("nvcc", probe_nvcc),           inspect("NVML", detail::probe_nvml)};
}

bool is_available() noexcept {
  try {
    int count = 0;
    detail::driver().cuDeviceGetCount(&count);
    return count > 0;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace cupola
