#include <cupola/core/simulator.hpp>

#include <cstdlib>

#include "api/driver.hpp"
#include "api/shared_library.hpp"
#include "core/failure.hpp"

namespace cupola::simulator {
namespace {

using detail::SharedLibrary;

bool is_simulator(SharedLibrary driver) { return driver.symbol("cupolaSimFailCall") != nullptr; }

}  // namespace

std::filesystem::path folder() {
  std::filesystem::path path = detail::own_library_folder() / "cupola-sim";
  if (!std::filesystem::exists(path / "libcuda.so.1")) {
    detail::fail<UnavailableError>(
        "the simulator is not in {}: build Cupola with -DCUPOLA_BUILD_SIMULATOR=ON", path.native());
  }
  return path;
}

void enable_for_children() {
  std::string search_path = folder();
  if (const auto rest = detail::setting("LD_LIBRARY_PATH"); rest && *rest != search_path) {
    search_path = rest->starts_with(search_path + ':') ? *rest : search_path + ':' + *rest;
  }
  setenv("LD_LIBRARY_PATH", search_path.c_str(), 1);
  unsetenv("CUPOLA_DRIVER");
  // The simulator runs PTX, which a cubin holds only when built with line information.
  setenv("CUPOLA_EMBED_PTX", "1", 1);
}

void enable() {
  for (const char* name : {"libcuda.so.1", "libnvidia-ml.so.1"}) {
    const auto loaded = SharedLibrary::already_loaded(name);
    if (loaded && !std::filesystem::equivalent(loaded->path().parent_path(), folder())) {
      detail::fail<StateError>(
          "the simulator must be enabled before CUDA's first use, but {} is already loaded",
          loaded->path().native());
    }
  }
  // Once these are loaded, the loader hands them to whoever asks for their names.
  for (const auto& library : std::filesystem::directory_iterator{folder()}) {
    std::string reason;
    if (library.path().native().ends_with(".so.1") &&
        !SharedLibrary::open(library.path(), &reason)) {
      detail::fail<UnavailableError>("the simulator could not be loaded: {}", reason);
    }
  }
  enable_for_children();
}

bool is_enabled() {
  try {
    return is_simulator(detail::open_driver_library());
  } catch (const UnavailableError&) {
    return false;
  }
}

}  // namespace cupola::simulator
