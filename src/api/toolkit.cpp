#include "api/toolkit.hpp"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include <nvrtc.h>
#include <cupola/core/file.hpp>
#include <cupola/core/installation.hpp>

#include "core/failure.hpp"
#include "core/hash.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"

namespace cupola {
namespace detail {

const char* const kToolkitAdvice =
    "Run `pip install 'cuda-toolkit[cccl,cudart,crt,nvrtc,nvjitlink]==13.0.*'`, or set "
    "CUPOLA_TOOLKIT to the folder of a CUDA 13 toolkit";
const char* const kNvccAdvice =
    "Run `pip install 'cuda-toolkit[nvcc,nvvm]==13.0.*'` or install a CUDA 13 toolkit; nvcc also "
    "needs g++";

namespace {

namespace fs = std::filesystem;

constexpr const char* kNvrtcName = "libnvrtc.so.13";
constexpr const char* kNvJitLinkName = "libnvJitLink.so.13";
constexpr std::size_t kLargestHeader = 16 << 20;

struct Root {
  fs::path folder;
  std::string origin;
};

struct WheelFolders {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<fs::path> matching(const fs::path& pattern) {
  glob_t found{};
  std::vector<fs::path> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

std::vector<fs::path> site_package_folders() {
  auto& given = immortal<WheelFolders>();
  const std::lock_guard lock{given.mutex};
  std::vector<fs::path> folders = given.folders;
  // In a wheel, this library is site-packages/cupola/lib/libcupola.so.
  folders.push_back(own_library_folder().parent_path().parent_path());
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = setting(variable)) {
      for (auto& folder : matching(fs::path{*prefix} / "lib/python3*/site-packages")) {
        folders.push_back(std::move(folder));
      }
    }
  }
  return folders;
}

/// The places that may hold a toolkit, best first.
std::vector<Root> toolkit_roots() {
  if (const auto chosen = setting("CUPOLA_TOOLKIT")) return {{*chosen, "CUPOLA_TOOLKIT"}};

  std::vector<Root> roots;
  if (const auto loaded = SharedLibrary::already_loaded(kNvrtcName)) {
    roots.push_back({loaded->path().parent_path().parent_path(), "already in the process"});
  }
  for (const fs::path& folder : site_package_folders()) {
    if (is_there(folder / "nvidia/cu13")) roots.push_back({folder / "nvidia/cu13", "wheels"});
  }
  if (const auto conda = setting("CONDA_PREFIX")) {
    for (auto& folder : matching(fs::path{*conda} / "targets/*-linux")) {
      roots.push_back({std::move(folder), "conda"});
    }
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto home = setting(variable)) roots.push_back({*home, variable});
  }
  roots.push_back({"/usr/local/cuda", "the system"});
  for (auto& folder : matching("/usr/local/cuda-13*")) {
    roots.push_back({std::move(folder), "the system"});
  }
  if (*CUPOLA_BUILD_TOOLKIT != '\0') roots.push_back({CUPOLA_BUILD_TOOLKIT, "used for the build"});
  return roots;
}

std::array<fs::path, 2> library_folders_of(const Root& root) {
  return {root.folder / "lib64", root.folder / "lib"};
}

Toolkit open_nvrtc(std::vector<Root>& roots) {
  std::vector<std::string> tried;
  std::string reason;
  for (auto root = roots.begin(); root != roots.end(); ++root) {
    for (const fs::path& folder : library_folders_of(*root)) {
      if (!is_there(folder / kNvrtcName)) continue;
      if (const auto library = SharedLibrary::open(folder / kNvrtcName, &reason)) {
        std::rotate(roots.begin(), root, root + 1);
        return {.nvrtc = *library, .origin = roots.front().origin};
      }
      tried.push_back(reason);
    }
    if (std::ranges::count(tried, root->folder.native()) == 0) tried.push_back(root->folder);
  }
  if (!setting("CUPOLA_TOOLKIT")) {
    if (const auto library = SharedLibrary::open(kNvrtcName)) {
      roots.insert(roots.begin(), {library->path().parent_path().parent_path(), "the system"});
      roots.push_back({"/usr", "the system"});
      return {.nvrtc = *library, .origin = "the system"};
    }
    tried.emplace_back("the system's folders");
  }
  fail<UnavailableError>("no CUDA compiler: {} was not found (tried {}). {}", kNvrtcName,
                         join(tried), kToolkitAdvice);
}

/// Whether the headers in `folder` may be used with this NVRTC.
bool headers_match(const fs::path& folder, int version) {
  if (!is_there(folder / "cuda.h")) return true;
  constexpr std::string_view kDefinition = "#define CUDA_VERSION ";
  const std::string text = read_file(folder / "cuda.h", kLargestHeader);
  const std::size_t at = text.find(kDefinition);
  return at != text.npos && std::atoi(text.c_str() + at + kDefinition.size()) / 10 == version / 10;
}

/// NVIDIA's wheels split the headers three ways, and an environment may hold only some.
void find_headers(Toolkit& found, const std::vector<Root>& roots) {
  struct Part {
    const char* subfolder;
    const char* marker;
    const char* wheel;
  };
  constexpr std::array<Part, 3> kParts{{
      {"include", "cuda_fp16.h", "nvidia-cuda-runtime"},
      {"include", "crt/host_defines.h", "nvidia-cuda-crt"},
      {"include/cccl", "cuda/std/__cccl/version.h", "nvidia-cuda-cccl"},
  }};
  for (const Part& part : kParts) {
    const auto root = std::ranges::find_if(roots, [&](const Root& candidate) {
      const fs::path folder = candidate.folder / part.subfolder;
      return is_there(folder / part.marker) &&
             (std::ranges::count(found.include_folders, candidate.folder / "include") > 0 ||
              headers_match(candidate.folder / "include", found.version));
    });
    if (root == roots.end()) {
      found.missing_header_wheels.emplace_back(part.wheel);
      continue;
    }
    const fs::path folder = root->folder / part.subfolder;
    found.fingerprint += to_hex(digest_of(read_file(folder / part.marker, kLargestHeader)));
    if (std::ranges::count(found.include_folders, folder) == 0) {
      found.include_folders.push_back(folder);
    }
  }
}

Toolkit find_toolkit() {
  std::vector<Root> roots = toolkit_roots();
  for (Root& root : roots) root.folder = fs::absolute(root.folder);
  Toolkit found = open_nvrtc(roots);
  const fs::path path = found.nvrtc.path();

  int major = 0;
  int minor = 0;
  const auto get_version =
      reinterpret_cast<decltype(&nvrtcVersion)>(found.nvrtc.symbol("nvrtcVersion"));
  if (!get_version || get_version(&major, &minor) != NVRTC_SUCCESS) {
    fail<UnavailableError>("no CUDA compiler: {} is not NVRTC. {}", path.native(), kToolkitAdvice);
  }
  found.version = major * 1000 + minor * 10;

  // NVRTC asks the loader for its builtins by name, and does not look beside itself.
  const std::string builtins_name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  auto builtins = SharedLibrary::open(path.parent_path() / builtins_name);
  if (!builtins) builtins = SharedLibrary::open(builtins_name);
  if (!builtins) {
    fail<UnavailableError>("the CUDA compiler is incomplete: {} is not beside {}. {}",
                           builtins_name, path.native(), kToolkitAdvice);
  }

  // NVRTC reports no patch level; the files' sizes tell its builds apart.
  found.fingerprint =
      fmt::format("{}/{}/{}/", found.version, fs::file_size(path), fs::file_size(builtins->path()));
  find_headers(found, roots);
  found.stand_in_folder = own_library_folder() / "cupola-headers";
  found.fingerprint += CUPOLA_STAND_INS_DIGEST;
  found.library_folders = {path.parent_path()};
  for (const Root& root : roots) {
    for (const fs::path& folder : library_folders_of(root)) found.library_folders.push_back(folder);
  }
  return found;
}

std::optional<fs::path> program_on_path(const std::string& name) {
  std::istringstream folders{setting("PATH").value_or("")};
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (is_there(fs::path{folder} / name)) return fs::absolute(fs::path{folder} / name);
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> find_nvcc() {
  for (const fs::path& libraries : toolkit().library_folders) {
    if (fs::path nvcc = libraries.parent_path() / "bin/nvcc"; is_there(nvcc)) return nvcc;
  }
  return setting("CUPOLA_TOOLKIT") ? std::nullopt : program_on_path("nvcc");
}

fs::path nvcc_path() {
  if (const auto path = find_nvcc()) return *path;
  fail<UnavailableError>("nvcc was not found. {}", kNvccAdvice);
}

std::string nvcc_fingerprint() {
  const std::string host = setting("NVCC_CCBIN").value_or("gcc");
  std::string fingerprint = host;
  for (const fs::path& program : {nvcc_path(), program_on_path(host).value_or(host)}) {
    std::error_code absent;
    fingerprint += fmt::format("/{}/{}", file_size(program, absent),
                               last_write_time(program, absent).time_since_epoch().count());
  }
  return fingerprint;
}

const Toolkit& toolkit() {
  static const Toolkit& found = *new Toolkit(find_toolkit());
  return found;
}

SharedLibrary open_nvjitlink() {
  for (const fs::path& folder : toolkit().library_folders) {
    if (const auto library = SharedLibrary::open(folder / kNvJitLinkName)) return *library;
  }
  if (!setting("CUPOLA_TOOLKIT")) {
    if (const auto library = SharedLibrary::open(kNvJitLinkName)) return *library;
  }
  fail<UnavailableError>("no CUDA linker: {} is not beside {}. {}", kNvJitLinkName,
                         toolkit().nvrtc.path().native(), kToolkitAdvice);
}

}  // namespace detail

void add_wheel_folder(const std::filesystem::path& site_packages) {
  auto& given = detail::immortal<detail::WheelFolders>();
  const std::lock_guard lock{given.mutex};
  given.folders.push_back(site_packages);
}

}  // namespace cupola
