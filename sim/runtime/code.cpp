// The code that nvcc embeds in a program, which registers itself before `main`, and its launches.

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/call.hpp"

namespace cupola::sim::runtime {
namespace {

/// As fatbinary_section.h has it.
struct FatbinWrapper {
  static constexpr int kLinked = 2;

  int magic;
  int version;
  const char* image;
  const char* const* parts;  ///< If it is linked: those of its object files, and then null.
};

struct Binary {
  /// Loads on first use. Needs the lock.
  CUlibrary library();

  const FatbinWrapper* wrapper = nullptr;
  CUlibrary loaded = nullptr;
  /// Where the host keeps the address of each managed variable.
  std::map<void**, std::string> managed;
};

struct Entry {
  std::shared_ptr<Binary> binary;
  std::string name;
  CUkernel kernel = nullptr;
};

struct Registered {
  std::mutex mutex;
  std::map<void**, std::shared_ptr<Binary>> binaries;
  std::map<const void*, Entry> kernels;  ///< By the address of the stub.
  std::map<const void*, Entry> variables;
};

Registered& registered() {
  static auto& all = *new Registered;
  return all;
}

size_t fatbin_size(const char* image) {
  uint16_t header = 0;
  uint64_t payload = 0;
  std::memcpy(&header, image + 6, sizeof header);
  std::memcpy(&payload, image + 8, sizeof payload);
  return header + payload;
}

/// Through the driver's linker, which unlike its loader takes code for any older GPU.
CUlibrary load_linked(const std::vector<const char*>& images) {
  CUlinkState link = nullptr;
  check(cuLinkCreate(0, nullptr, nullptr, &link));
  const std::unique_ptr<CUlinkState_st, CUresult (*)(CUlinkState)> owner{link, cuLinkDestroy};
  for (const char* image : images) {
    check(cuLinkAddData(link, CU_JIT_INPUT_FATBINARY, const_cast<char*>(image), fatbin_size(image),
                        "", 0, nullptr, nullptr));
  }
  void* image = nullptr;
  CUlibrary library = nullptr;
  check(cuLinkComplete(link, &image, nullptr));
  check(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  return library;
}

CUlibrary Binary::library() {
  if (loaded != nullptr) return loaded;
  CUlibrary library = load_linked({wrapper->image});
  unsigned count = 0;
  if (wrapper->version == FatbinWrapper::kLinked &&
      cuLibraryGetKernelCount(&count, library) != CUDA_SUCCESS) {
    std::vector<const char*> parts;
    for (const char* const* part = wrapper->parts; *part != nullptr; ++part) parts.push_back(*part);
    check(cuLibraryUnload(library));
    library = load_linked(parts);
  }
  loaded = library;
  for (const auto& [address, name] : managed) {
    check(cuLibraryGetManaged(reinterpret_cast<CUdeviceptr*>(address), nullptr, library,
                              name.c_str()));
    registered().variables[*address] = registered().variables[address];
  }
  return library;
}

void enter(std::map<const void*, Entry>& entries, void** handle, const void* key,
           const char* name) {
  const std::lock_guard lock{registered().mutex};
  entries.try_emplace(key, Entry{registered().binaries.at(handle), name});
}

CUkernel kernel_of(const void* stub) {
  const std::lock_guard lock{registered().mutex};
  const auto found = registered().kernels.find(stub);
  require(stub != nullptr, cudaErrorInvalidDeviceFunction);
  if (found == registered().kernels.end()) return as<CUkernel>(stub);
  Entry& entry = found->second;
  if (entry.kernel == nullptr)
    check(cuLibraryGetKernel(&entry.kernel, entry.binary->library(), entry.name.c_str()));
  return entry.kernel;
}

std::pair<CUdeviceptr, size_t> variable_of(const void* symbol) {
  const std::lock_guard lock{registered().mutex};
  const auto found = registered().variables.find(symbol);
  require(found != registered().variables.end(), cudaErrorInvalidSymbol);
  std::pair<CUdeviceptr, size_t> place;
  check(cuLibraryGetGlobal(&place.first, &place.second, found->second.binary->library(),
                           found->second.name.c_str()));
  return place;
}

/// The attributes have the same layout in both APIs.
CUlaunchConfig native_config(const cudaLaunchConfig_t& config) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  require(config.dynamicSmemBytes <= UINT32_MAX);
  return {config.gridDim.x,
          config.gridDim.y,
          config.gridDim.z,
          config.blockDim.x,
          config.blockDim.y,
          config.blockDim.z,
          static_cast<unsigned>(config.dynamicSmemBytes),
          native(config.stream),
          as<CUlaunchAttribute*>(config.attrs),
          config.numAttrs};
}

/// Those of `<<<>>>`, whose arguments may themselves launch kernels.
thread_local std::vector<cudaLaunchConfig_t> pushed_configs;

}  // namespace

CUfunction function_of(const void* stub) {
  CUfunction function = nullptr;
  check(cuKernelGetFunction(&function, kernel_of(stub)));
  return function;
}

void* stub_of(CUkernel kernel) {
  const std::lock_guard lock{registered().mutex};
  for (const auto& [stub, entry] : registered().kernels) {
    if (entry.kernel == kernel) return const_cast<void*>(stub);
  }
  return kernel;
}

void* symbol_address(const void* symbol, size_t offset, size_t size) {
  const auto [address, room] = variable_of(symbol);
  require(offset <= room && size <= room - offset);
  return reinterpret_cast<void*>(address + offset);
}

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc's generated code calls these.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  const auto binary = std::make_shared<Binary>(Binary{static_cast<const FatbinWrapper*>(wrapper)});
  const std::lock_guard lock{registered().mutex};
  return registered().binaries.emplace(reinterpret_cast<void**>(binary.get()), binary).first->first;
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

// The code stays loaded, since its kernels may still be running.
void __cudaUnregisterFatBinary(void** handle) {
  const std::lock_guard lock{registered().mutex};
  const auto binary = registered().binaries.extract(handle);
  const auto belongs = [&](const auto& entry) {
    return binary && entry.second.binary == binary.mapped();
  };
  std::erase_if(registered().kernels, belongs);
  std::erase_if(registered().variables, belongs);
}

void __cudaRegisterFunction(void** handle, const char* stub, char* /*function*/, const char* name,
                            int /*limit*/, uint3* /*thread*/, uint3* /*block*/,
                            dim3* /*block_size*/, dim3* /*grid_size*/, int* /*warp_size*/) {
  enter(registered().kernels, handle, stub, name);
}

void __cudaRegisterVar(void** handle, char* variable, char* /*address*/, const char* name,
                       int /*is_extern*/, size_t /*size*/, int /*is_constant*/, int /*is_global*/) {
  enter(registered().variables, handle, variable, name);
}

void __cudaRegisterManagedVar(void** handle, void** pointer, char* /*address*/, const char* name,
                              int /*is_extern*/, size_t /*size*/, int /*is_constant*/,
                              int /*is_global*/) {
  enter(registered().variables, handle, static_cast<const void*>(pointer), name);
  const std::lock_guard lock{registered().mutex};
  registered().binaries.at(handle)->managed[pointer] = name;
}

char __cudaInitModule(void** handle) {
  return static_cast<char>(cudaSuccess == call([&] {
                             const std::lock_guard lock{registered().mutex};
                             registered().binaries.at(handle)->library();
                           }));
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  pushed_configs.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  if (pushed_configs.empty()) return last_error = cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t config = pushed_configs.back();
  pushed_configs.pop_back();
  *grid = config.gridDim;
  *block = config.blockDim;
  *shared_bytes = config.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = config.stream;
  return cudaSuccess;
}

// Its caller ignores a failure, so loading is left to the launch.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = as<cudaKernel_t>(stub);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                void** arguments) {
  return call([&] {
    const CUlaunchConfig launch = native_config(deref(config));
    check(cuLaunchKernelEx(&launch, function_of(stub), arguments, nullptr));
  });
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, &cooperative, 1};
  return cudaLaunchKernelExC(&config, stub, arguments);
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  return call([&] { deref(kernel) = kernel_of(stub); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  return call([&] { deref(function) = function_of(stub); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int device) {
  return forward(cuKernelSetAttribute, attribute, value, kernel, device);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return call([&] {
    CUfunction function = function_of(stub);
    const auto read = [&](CUfunction_attribute attribute) {
      int value = 0;
      check(cuFuncGetAttribute(&value, attribute, function));
      return value;
    };
    const auto bytes = [&](CUfunction_attribute attribute) {
      return static_cast<size_t>(read(attribute));
    };
    deref(attributes) = {bytes(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
                         bytes(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES),
                         bytes(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
                         read(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                         read(CU_FUNC_ATTRIBUTE_NUM_REGS),
                         read(CU_FUNC_ATTRIBUTE_PTX_VERSION),
                         read(CU_FUNC_ATTRIBUTE_BINARY_VERSION),
                         read(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA),
                         read(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
                         read(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
                         read(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET),
                         read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                         read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                         read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH),
                         read(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE),
                         read(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)};
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* stub,
                                           const cudaLaunchConfig_t* config) {
  return call([&] {
    const CUlaunchConfig launch = native_config(deref(config));
    check(cuOccupancyMaxActiveClusters(clusters, function_of(stub), &launch));
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* stub,
                                                 const cudaLaunchConfig_t* config) {
  return call([&] {
    const CUlaunchConfig launch = native_config(deref(config));
    check(cuOccupancyMaxPotentialClusterSize(size, function_of(stub), &launch));
  });
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return call([&] { deref(address) = symbol_address(symbol, 0, 0); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return call([&] { deref(size) = variable_of(symbol).second; });
}

}  // extern "C"
}  // namespace cupola::sim::runtime
