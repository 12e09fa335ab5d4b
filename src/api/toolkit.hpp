#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/shared_library.hpp"

namespace cupola::detail {

/// NVRTC, and the headers and the linker that match it.
struct Toolkit {
  SharedLibrary nvrtc;
  /// As in 13000.
  int version = 0;
  /// Where it was found, such as "CUDA_HOME".
  std::string origin;
  std::vector<std::filesystem::path> include_folders;
  /// Cupola's own standard headers, which are searched before those.
  std::filesystem::path stand_in_folder;
  /// The wheels that would bring the headers not found.
  std::vector<std::string> missing_header_wheels;
  /// Where to look for nvJitLink, best first.
  std::vector<std::filesystem::path> library_folders;
  /// Changes with the compiler's build and the headers' release, but not with their place.
  std::string fingerprint;
};

/// Found on first use. Throws `UnavailableError`, and then looks again next time.
const Toolkit& toolkit();

/// For a compile worker, which must use its parent's NVRTC and must not load the driver.
void adopt_nvrtc(SharedLibrary library);

SharedLibrary open_nvjitlink();
SharedLibrary open_cupti();

/// A toolkit's, a wheel's, or the first on the PATH.
std::optional<std::filesystem::path> find_nvcc();
/// The same, or throws `UnavailableError`.
std::filesystem::path nvcc_path();
/// Changes with nvcc's build, and with that of the host compiler whose headers it reads.
std::string nvcc_fingerprint();

enum class ToolkitPart : std::uint8_t { Nvrtc, Nvcc, Nvvm, Cupti };
/// How to get a part, in the version that suits the driver and the NVRTC in use.
std::string advice_on_getting(ToolkitPart part = ToolkitPart::Nvrtc);

}  // namespace cupola::detail
