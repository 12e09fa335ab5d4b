#pragma once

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

SharedLibrary open_nvjitlink();

/// A toolkit's, a wheel's, or the first on the PATH.
std::optional<std::filesystem::path> find_nvcc();
/// The same, or throws `UnavailableError`.
std::filesystem::path nvcc_path();
/// Changes with nvcc's build, and with that of the host compiler whose headers it reads.
std::string nvcc_fingerprint();

/// How to get these parts.
extern const char* const kToolkitAdvice;
extern const char* const kNvccAdvice;

}  // namespace cupola::detail
