// Loaded code. A Library and its Kernels belong to no context; each context that uses them gets a
// Module with Functions and its own global variables.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "driver/core/context.hpp"
#include "driver/memory/address_space.hpp"
#include "ptx/module.hpp"

namespace cupola::sim {

inline uint64_t volume(const ptx::Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

/// The function attributes that a program has set.
using FunctionSettings = std::map<CUfunction_attribute, int>;

/// The memory of a global variable, freed with its last user.
struct Variable {
  explicit Variable(AllocationPtr memory) : allocation(std::move(memory)) {}
  Variable(const Variable&) = delete;
  ~Variable() { free_allocation(allocation); }

  AllocationPtr allocation;
};

using Variables = std::vector<std::shared_ptr<Variable>>;

struct Module {
  static constexpr const char* kKind = "module";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUmodule handle = nullptr;
  ptx::Module code;
  ContextPtr context;
  CUlibrary library = nullptr;
  std::vector<CUfunction> functions;
  Variables variables;              ///< Null for one that nothing has needed yet.
  std::vector<uint64_t> addresses;  ///< Of the variables that the code uses; never changes.
  bool unloaded = false;
};

struct Library {
  static constexpr const char* kKind = "library";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUlibrary handle = nullptr;
  std::variant<ptx::Module, Refusal> image;  ///< A bad one is reported when it is first used.
  std::vector<CUkernel> kernels;
  std::map<uint64_t, CUmodule> modules;  ///< By context id.
  Variables managed_variables;           ///< All of its modules share these.

  const ptx::Module& code() const {
    if (const auto* refusal = std::get_if<Refusal>(&image)) throw Refusal(*refusal);
    return std::get<ptx::Module>(image);
  }
};

struct Kernel {
  static constexpr const char* kKind = "kernel";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUkernel handle = nullptr;
  std::shared_ptr<Library> library;
  size_t index = 0;
  std::map<CUdevice, FunctionSettings> settings;

  const ptx::KernelInfo& info() const { return library->code().kernels()[index]; }
};

struct Function {
  static constexpr const char* kKind = "function";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUfunction handle = nullptr;
  std::shared_ptr<Module> module;
  size_t index = 0;
  std::shared_ptr<Kernel> kernel;  ///< Null unless it comes from a library.
  FunctionSettings settings;       ///< These take precedence over the kernel's.

  const ptx::KernelInfo& info() const { return module->code.kernels()[index]; }
  int attribute(CUfunction_attribute which) const;
};

using FunctionPtr = std::shared_ptr<Function>;

/// The options of a load; of these, the simulator only fills in the logs.
struct JitOptions {
  unsigned count = 0;
  CUjit_option* names = nullptr;
  void** values = nullptr;
};

/// These refuse a bad image with the driver's code for it.
ptx::Module load_image(const void* image, const JitOptions& options = {});
ptx::Module load_image_file(const char* path, const JitOptions& options = {});

std::string read_image_file(const char* path);

size_t find_kernel(const ptx::Module& code, const char* name);

/// `library` is null for a module of its own.
std::shared_ptr<Module> create_module(const ptx::Module& code, const ContextPtr& context,
                                      Library* library);
/// Kernels that are already queued still run.
void unload_module(Module& module);
void unload_modules_of(const Context& context);
void get_global(Module& module, const char* name, CUdeviceptr* address, size_t* size);

/// Takes a CUfunction, or a CUkernel, which is then loaded into `context` (null: the current one).
FunctionPtr resolve_function(CUfunction handle, const ContextPtr& context);

void check_cache_config(CUfunc_cache config);

}  // namespace cupola::sim
