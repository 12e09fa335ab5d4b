// An LD_AUDIT library that adds -lineinfo to other programs' calls of NVRTC and nvJitLink, so that
// their cubins keep the PTX that the simulator runs. LD_PRELOAD would not do, since most programs
// find those functions with dlsym. It also steers programs from NVIDIA's runtime to the
// simulator's.

#include <link.h>

#include <cstddef>
#include <cstdint>

namespace {

constexpr size_t kMostFunctions = 8;
constexpr int kMostOptions = 1024;

/// What follows `prefix` in `text`, or null.
const char* after(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0' ? text : nullptr;
}

bool is_exactly(const char* text, const char* other) {
  return after(text, other) != nullptr && after(other, text) != nullptr;
}

const char* file_name_of(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

bool keeps_ptx(const char* option) {
  return is_exactly(option, "-G") || is_exactly(option, "-g") || is_exactly(option, "-lineinfo") ||
         is_exactly(option, "--device-debug") || is_exactly(option, "--generate-line-info");
}

// nvrtcCompileProgram and nvJitLinkCreate both look like this.
using Compile = int (*)(void* handle, int count, const char* const* options);

/// A process may hold several versions of each library.
Compile originals[kMostFunctions];

template <size_t Index>
int with_line_info(void* handle, int count, const char* const* options) {
  bool is_kept = count < 0 || count >= kMostOptions || (count > 0 && options == nullptr);
  const char* all[kMostOptions];
  for (int i = 0; i < count && !is_kept; ++i) {
    all[i] = options[i];
    is_kept = options[i] == nullptr || keeps_ptx(options[i]);
  }
  if (is_kept) return originals[Index](handle, count, options);
  all[count] = "-lineinfo";
  return originals[Index](handle, count + 1, all);
}

constexpr Compile kWrappers[kMostFunctions]{with_line_info<0>, with_line_info<1>, with_line_info<2>,
                                            with_line_info<3>, with_line_info<4>, with_line_info<5>,
                                            with_line_info<6>, with_line_info<7>};

enum Role : uintptr_t { kProgram, kCompiler, kCupola };

}  // namespace

extern "C" {

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

// Wheels such as PyTorch's name their own runtime, by a path or an RPATH, and both would come
// before LD_LIBRARY_PATH.
char* la_objsearch(const char* path, uintptr_t* /*cookie*/, unsigned step) {
  const char* name = file_name_of(path);
  if (!is_exactly(name, "libcudart.so.13")) return const_cast<char*>(path);
  return const_cast<char*>(step == LA_SER_ORIG ? name : step == LA_SER_RUNPATH ? nullptr : path);
}

unsigned la_objopen(link_map* map, Lmid_t /*space*/, uintptr_t* cookie) {
  const char* name = file_name_of(map->l_name);
  const bool is_compiler =
      after(name, "libnvrtc") != nullptr || after(name, "libnvJitLink") != nullptr;
  *cookie = is_compiler ? kCompiler : after(name, "libcupola.") != nullptr ? kCupola : kProgram;
  return is_compiler ? LA_FLG_BINDTO : LA_FLG_BINDFROM;
}

// Cupola's own calls are left alone: it has CUPOLA_EMBED_PTX, which its cache knows of.
uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, uintptr_t* caller, uintptr_t* callee,
                       unsigned* /*flags*/, const char* name) {
  if (*caller != kProgram || *callee != kCompiler ||
      !(is_exactly(name, "nvrtcCompileProgram") || is_exactly(name, "nvJitLinkCreate") ||
        after(name, "__nvJitLinkCreate_") != nullptr)) {
    return symbol->st_value;
  }
  const auto function = reinterpret_cast<Compile>(symbol->st_value);
  for (size_t i = 0; i < kMostFunctions; ++i) {
    Compile held = nullptr;
    if (__atomic_compare_exchange_n(&originals[i], &held, function, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST) ||
        held == function) {
      return reinterpret_cast<uintptr_t>(kWrappers[i]);
    }
  }
  return symbol->st_value;
}

}  // extern "C"
