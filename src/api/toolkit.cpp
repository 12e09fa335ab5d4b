#include "api/toolkit.hpp"

#include <glob.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <sstream>

#include <nvrtc.h>
#include <cupola/core/file.hpp>
#include <cupola/core/installation.hpp>

#include "api/driver.hpp"
#include "core/failure.hpp"
#include "core/hash.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"

namespace cupola {
namespace detail {

namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestHeader = 16 << 20;

std::optional<SharedLibrary> adopted_nvrtc;
/// 12 or 13, once NVRTC has been found.
std::atomic<int> major_in_use{0};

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

std::string library_name(std::string_view stem, int major) {
  return fmt::format("lib{}.so.{}", stem, major);
}

/// The versions of CUDA whose code the driver runs, best first.
std::vector<int> usable_majors() {
  const int version = installed_driver_version();
  return version > 0 && version < 13000 ? std::vector{12} : std::vector{13, 12};
}

/// What the `cuda.h` in `folder` says, as in 13000. Empty if there is none.
std::optional<int> version_of_headers(const fs::path& folder) {
  constexpr std::string_view kDefinition = "#define CUDA_VERSION ";
  std::ifstream file{folder / "cuda.h"};
  if (!file) return std::nullopt;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kDefinition)) return std::atoi(line.c_str() + kDefinition.size());
  }
  return 0;
}

bool is_of_another_cuda(const fs::path& root, int version) {
  return version_of_headers(root / "include").value_or(version) / 1000 != version / 1000;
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
  if (*CUPOLA_BUILD_WHEELS != '\0') folders.emplace_back(CUPOLA_BUILD_WHEELS);
  return folders;
}

/// CUDA 12 has a folder for each wheel, where CUDA 13 has one for all.
void add_root(std::vector<Root>& roots, fs::path folder, const std::string& origin) {
  folder = fs::absolute(folder);
  if (folder.filename() == "cuda_nvrtc") folder = folder.parent_path();
  if (!is_there(folder / "cuda_nvrtc")) return roots.push_back({folder, origin});
  for (const char* wheel :
       {"cuda_nvrtc", "nvjitlink", "cuda_runtime", "cuda_nvcc", "cuda_cccl", "cuda_cupti"})
    roots.push_back({folder / wheel, origin});
}

fs::path root_of(SharedLibrary library) { return library.path().parent_path().parent_path(); }

/// The places that may hold a toolkit of this version, best first.
std::vector<Root> toolkit_roots(int major) {
  std::vector<Root> roots;
  if (const auto chosen = setting("CUPOLA_TOOLKIT")) {
    add_root(roots, *chosen, "CUPOLA_TOOLKIT");
    return roots;
  }
  if (const auto loaded = SharedLibrary::already_loaded(library_name("nvrtc", major))) {
    add_root(roots, root_of(*loaded), "already in the process");
  }
  for (const fs::path& folder : site_package_folders()) {
    const fs::path wheels = folder / (major == 12 ? "nvidia/cuda_nvrtc" : "nvidia/cu13");
    if (is_there(wheels)) add_root(roots, wheels, "wheels");
  }
  if (const auto conda = setting("CONDA_PREFIX")) {
    for (auto& folder : matching(fs::path{*conda} / "targets/*-linux"))
      add_root(roots, folder, "conda");
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto home = setting(variable)) add_root(roots, *home, variable);
  }
  add_root(roots, "/usr/local/cuda", "the system");
  for (auto& folder : matching(fmt::format("/usr/local/cuda-{}*", major))) {
    add_root(roots, folder, "the system");
  }
  if (*CUPOLA_BUILD_TOOLKIT != '\0') add_root(roots, CUPOLA_BUILD_TOOLKIT, "used for the build");
  return roots;
}

std::array<fs::path, 2> library_folders_of(const Root& root) {
  return {root.folder / "lib64", root.folder / "lib"};
}

int version_of_nvrtc(SharedLibrary library) {
  int major = 0;
  int minor = 0;
  const auto ask = reinterpret_cast<decltype(&nvrtcVersion)>(library.symbol("nvrtcVersion"));
  if (!ask || ask(&major, &minor) != NVRTC_SUCCESS) {
    fail<UnavailableError>("no CUDA compiler: {} is not NVRTC. {}", library.path().native(),
                           advice_on_getting());
  }
  return major * 1000 + minor * 10;
}

/// Moves the root that has it to the front. `tried` gets the places that do not.
std::optional<SharedLibrary> open_nvrtc_among(std::vector<Root>& roots, const std::string& name,
                                              std::vector<std::string>& tried) {
  const auto note = [&](const std::string& place) {
    if (std::ranges::count(tried, place) == 0) tried.push_back(place);
  };
  const auto open = [&](const fs::path& path) {
    std::string reason = "the system's folders";
    auto library = SharedLibrary::open(path, path.is_absolute() ? &reason : nullptr);
    if (library && version_of_nvrtc(*library) >= kOldestCuda) return library;
    note(library ? library->path().native() + ", which is too old" : reason);
    return std::optional<SharedLibrary>{};
  };
  for (auto root = roots.begin(); root != roots.end(); ++root) {
    for (const fs::path& folder : library_folders_of(*root)) {
      if (const auto library = is_there(folder / name) ? open(folder / name) : std::nullopt) {
        std::rotate(roots.begin(), root, root + 1);
        return library;
      }
    }
    note(root->folder);
  }
  const auto library = setting("CUPOLA_TOOLKIT") ? std::nullopt : open(name);
  if (library) {
    roots.insert(roots.begin(), {root_of(*library), "the system"});
    roots.push_back({"/usr", "the system"});
  }
  return library;
}

/// Sets `roots` to the places for the parts that go with it.
SharedLibrary open_nvrtc(std::vector<Root>& roots) {
  if (adopted_nvrtc) {
    add_root(roots, root_of(*adopted_nvrtc), "the parent process");
    return *adopted_nvrtc;
  }
  std::vector<int> majors = usable_majors();
  const int best = majors.front();
  // A toolkit that is chosen by hand may be meant for another machine's driver.
  if (best == 12 && setting("CUPOLA_TOOLKIT")) majors.push_back(13);
  std::vector<std::string> tried;
  for (const int major : majors) {
    roots = toolkit_roots(major);
    if (const auto library = open_nvrtc_among(roots, library_name("nvrtc", major), tried))
      return *library;
  }
  fail<UnavailableError>("no CUDA compiler: {} was not found (tried {}). {}",
                         library_name("nvrtc", best), join(tried), advice_on_getting());
}

/// NVIDIA's wheels split the headers three ways, and an environment may hold only some.
void find_headers(Toolkit& found, const std::vector<Root>& roots) {
  struct Part {
    const char* subfolder;
    const char* marker;
    const char* wheel;
  };
  constexpr std::array<Part, 3> kPartsOf12{{
      {"include", "cuda_fp16.h", "nvidia-cuda-runtime-cu12"},
      {"include", "crt/host_defines.h", "nvidia-cuda-nvcc-cu12"},
      {"include", "cub/version.cuh", "nvidia-cuda-cccl-cu12"},
  }};
  constexpr std::array<Part, 3> kPartsOf13{{
      {"include", "cuda_fp16.h", "nvidia-cuda-runtime"},
      {"include", "crt/host_defines.h", "nvidia-cuda-crt"},
      {"include/cccl", "cuda/std/__cccl/version.h", "nvidia-cuda-cccl"},
  }};
  for (const Part& part : found.version < 13000 ? kPartsOf12 : kPartsOf13) {
    const auto root = std::ranges::find_if(roots, [&](const Root& candidate) {
      const fs::path headers = candidate.folder / "include";
      return is_there(candidate.folder / part.subfolder / part.marker) &&
             (std::ranges::count(found.include_folders, headers) > 0 ||
              version_of_headers(headers).value_or(found.version) / 10 == found.version / 10);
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
  std::vector<Root> roots;
  Toolkit found{.nvrtc = open_nvrtc(roots)};
  found.origin = roots.front().origin;
  found.version = version_of_nvrtc(found.nvrtc);
  major_in_use = found.version / 1000;
  const fs::path path = found.nvrtc.path();

  // NVRTC asks the loader for its builtins by name, and does not look beside itself.
  const std::string builtins_name = "libnvrtc-builtins.so." + cuda_version_text(found.version);
  auto builtins = SharedLibrary::open(path.parent_path() / builtins_name);
  if (!builtins) builtins = SharedLibrary::open(builtins_name);
  if (!builtins) {
    fail<UnavailableError>("the CUDA compiler is incomplete: {} is not beside {}. {}",
                           builtins_name, path.native(), advice_on_getting());
  }

  // NVRTC reports no patch level; the files' sizes tell its builds apart.
  found.fingerprint =
      fmt::format("{}/{}/{}/", found.version, fs::file_size(path), fs::file_size(builtins->path()));
  find_headers(found, roots);
  found.stand_in_folder = own_library_folder() / "cupola-headers";
  found.fingerprint += CUPOLA_STAND_INS_DIGEST;
  found.library_folders = {path.parent_path()};
  for (const Root& root : roots) {
    if (is_of_another_cuda(root.folder, found.version)) continue;
    for (const fs::path& folder : library_folders_of(root)) found.library_folders.push_back(folder);
  }
  return found;
}

/// The first with this name in the toolkit's folders, and then in the system's.
std::optional<SharedLibrary> open_beside_nvrtc(const std::string& name) {
  for (const fs::path& folder : toolkit().library_folders) {
    for (const fs::path& place : {folder, folder.parent_path() / "extras/CUPTI/lib64"}) {
      if (const auto library = SharedLibrary::open(place / name)) return library;
    }
  }
  return setting("CUPOLA_TOOLKIT") ? std::nullopt : SharedLibrary::open(name);
}

std::optional<fs::path> program_on_path(const std::string& name) {
  std::istringstream folders{setting("PATH").value_or("")};
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (is_there(fs::path{folder} / name)) return fs::absolute(fs::path{folder} / name);
  }
  return std::nullopt;
}

}  // namespace

std::string advice_on_getting(ToolkitPart part) {
  const int major = major_in_use != 0 ? major_in_use.load() : usable_majors().front();
  const bool is_12 = major == 12;
  const auto install = [&](const char* wheels) {
    return fmt::format("Run `pip install 'cuda-toolkit[{}]{}'`", wheels,
                       is_12 ? ">=12.4,<13" : "==13.0.*");
  };
  switch (part) {
    case ToolkitPart::Nvcc:
      return is_12 ? "Install a CUDA 12 toolkit, since its wheels have no nvcc; nvcc also needs g++"
                   : install("nvcc,nvvm") + " or install a CUDA 13 toolkit; nvcc also needs g++";
    case ToolkitPart::Nvvm:
      return fmt::format("{}, or install a CUDA {} toolkit", install(is_12 ? "nvcc" : "nvvm"),
                         major);
    case ToolkitPart::Cupti: return install("cupti");
    case ToolkitPart::Nvrtc: break;
  }
  return fmt::format(
      "{}, or set CUPOLA_TOOLKIT to the folder of a CUDA {} toolkit",
      install(is_12 ? "cccl,cudart,nvcc,nvrtc,nvjitlink" : "cccl,cudart,crt,nvrtc,nvjitlink"),
      major);
}

std::optional<fs::path> find_nvcc() {
  for (const fs::path& libraries : toolkit().library_folders) {
    if (fs::path nvcc = libraries.parent_path() / "bin/nvcc"; is_there(nvcc)) return nvcc;
  }
  auto nvcc = setting("CUPOLA_TOOLKIT") ? std::nullopt : program_on_path("nvcc");
  if (nvcc &&
      is_of_another_cuda(fs::canonical(*nvcc).parent_path().parent_path(), toolkit().version))
    nvcc.reset();
  return nvcc;
}

fs::path nvcc_path() {
  if (const auto path = find_nvcc()) return *path;
  fail<UnavailableError>("nvcc was not found. {}", advice_on_getting(ToolkitPart::Nvcc));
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

void adopt_nvrtc(SharedLibrary library) { adopted_nvrtc = library; }

SharedLibrary open_nvjitlink() {
  const std::string name = library_name("nvJitLink", toolkit().version / 1000);
  if (const auto library = open_beside_nvrtc(name)) return *library;
  fail<UnavailableError>("no CUDA linker: {} is not beside {}. {}", name,
                         toolkit().nvrtc.path().native(), advice_on_getting());
}

SharedLibrary open_cupti() {
  // A process can have only one, and PyTorch may have loaded its own.
  for (const int major : usable_majors()) {
    if (const auto loaded = SharedLibrary::already_loaded(library_name("cupti", major)))
      return *loaded;
  }
  const std::string name = library_name("cupti", toolkit().version / 1000);
  if (const auto library = open_beside_nvrtc(name)) return *library;
  fail<UnavailableError>("{} was not found. {}", name, advice_on_getting(ToolkitPart::Cupti));
}

}  // namespace detail

void add_wheel_folder(const std::filesystem::path& site_packages) {
  auto& given = detail::immortal<detail::WheelFolders>();
  const std::lock_guard lock{given.mutex};
  given.folders.push_back(site_packages);
}

}  // namespace cupola
