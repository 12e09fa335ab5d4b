#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

#include "driver/code/code.hpp"
#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim {
namespace {

CUresult result_of(ptx::LoadError::Kind kind) {
  using enum ptx::LoadError::Kind;
  switch (kind) {
    case kInvalidPtx: return CUDA_ERROR_INVALID_PTX;
    case kUnsupported: return CUDA_ERROR_NOT_SUPPORTED;
    case kVersionTooNew: return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    case kNoBinary: return CUDA_ERROR_NO_BINARY_FOR_GPU;
    case kInvalidImage: break;
  }
  return CUDA_ERROR_INVALID_IMAGE;
}

void write_jit_log(const JitOptions& options, CUjit_option buffer_name, CUjit_option size_name,
                   std::string_view text) {
  char* buffer = nullptr;
  void** size = nullptr;
  for (unsigned i = 0; i < options.count; ++i) {
    if (options.names[i] == buffer_name) buffer = static_cast<char*>(options.values[i]);
    if (options.names[i] == size_name) size = &options.values[i];
  }
  if (buffer == nullptr || size == nullptr) return;
  const size_t capacity = static_cast<unsigned>(reinterpret_cast<uintptr_t>(*size));
  if (capacity == 0) return;
  const size_t length = text.copy(buffer, capacity - 1);
  buffer[length] = '\0';
  *size = reinterpret_cast<void*>(length);
}

/// A driver compiles no PTX later than its own, but runs any cubin of its major version.
void check_release(const ptx::Module& code, const void* image) {
  if (release().cuda >= 13000) return;
  const auto first = *static_cast<const unsigned char*>(image);
  const bool is_binary = first == 0x7F || first == 0x50;  // As ELF and a fatbin begin.
  for (const ptx::KernelInfo& kernel : code.kernels()) {
    if (kernel.ptx_version <= (is_binary ? 89 : release().newest_ptx)) continue;
    throw ptx::LoadError(
        is_binary ? ptx::LoadError::Kind::kNoBinary : ptx::LoadError::Kind::kVersionTooNew, 0,
        fmt::format("the code is from a compiler too new for a driver for CUDA {}",
                    release().name));
  }
}

void check_release(const ptx::Module& code, std::span<const std::byte> image) {
  check_release(code, image.data());
}

template <class Image>
ptx::Module decode_image(Image image, const JitOptions& options) {
  require(options.count == 0 || (options.names != nullptr && options.values != nullptr),
          "the JIT options are null");
  const auto report = [&](std::string_view errors) {
    write_jit_log(options, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_jit_log(options, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors);
  };
  try {
    auto code = ptx::Module::load(image, {.compute_capability = hardware::kComputeCapability});
    check_release(code, image);
    report("");
    return code;
  } catch (const ptx::LoadError& error) {
    report(error.what());
    if (error.kind() == ptx::LoadError::Kind::kNoBinary) tell_user(error.what());
    throw Refusal(result_of(error.kind()), error.what());
  }
}

}  // namespace

ptx::Module load_image(const void* image, const JitOptions& options) {
  require(image != nullptr, "the image is null");
  return decode_image(image, options);
}

std::string read_image_file(const char* path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(&deref(path), "rbe"),
                                                             std::fclose);
  if (!file) refuse(CUDA_ERROR_FILE_NOT_FOUND, "cannot open '{}': {}", path, std::strerror(errno));
  std::string image;
  std::array<char, 16384> chunk{};
  while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    const size_t length = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (image.size() + length > ptx::kMaxImageBytes) {
      refuse(CUDA_ERROR_INVALID_IMAGE, "'{}' is larger than the limit of {} MiB", path,
             ptx::kMaxImageBytes >> 20);
    }
    image.insert(image.end(), chunk.begin(), chunk.begin() + length);
  }
  return image;
}

ptx::Module load_image_file(const char* path, const JitOptions& options) {
  const std::string image = read_image_file(path);
  return decode_image(std::as_bytes(std::span(image.c_str(), image.size() + 1)), options);
}

size_t find_kernel(const ptx::Module& code, const char* name) {
  const auto kernels = code.kernels();
  const auto found =
      std::ranges::find(kernels, std::string_view(&deref(name)), &ptx::KernelInfo::name);
  if (found == kernels.end()) refuse(CUDA_ERROR_NOT_FOUND, "there is no kernel named '{}'", name);
  return found - kernels.begin();
}

}  // namespace cupola::sim
