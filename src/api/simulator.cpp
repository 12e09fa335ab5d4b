#include <cupola/core/simulator.hpp>

#include <cstdlib>

#include "api/driver.hpp"
#include "api/shared_library.hpp"
#include "core/failure.hpp"

namespace cupola::simulator {
namespace {

using detail::SharedLibrary;

bool is_simulator(SharedLibrary driver) { return driver.symbol("cupolaSimFailCall") != nullptr; }

/// Puts `item` at the front of a list in the environment, unless it is there already.
void add_to_setting(const char* name, const std::string& item, char separator) {
  const std::string rest = detail::setting(name).value_or("");
  if (rest == item || rest.starts_with(item + separator)) return;
  setenv(name, (rest.empty() ? item : item + separator + rest).c_str(), 1);
}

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
  add_to_setting("LD_LIBRARY_PATH", folder(), ':');
  add_to_setting("LD_AUDIT", folder() / "keep-ptx.so", ':');
  // The simulator's runtime can replace only one that is loaded as a library.
  add_to_setting("NVCC_APPEND_FLAGS", "--cudart=shared -lineinfo", ' ');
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
