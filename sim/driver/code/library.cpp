#include <algorithm>

#include "driver/code/code.hpp"
#include "driver/graph/capture.hpp"

namespace cupola::sim {
namespace {

CUlibrary create_library(const ptx::Module& code) {
  const auto library = registry<Library>().add({.image = code});
  for (size_t i = 0; i < code.kernels().size(); ++i) {
    library->kernels.push_back(registry<Kernel>().add({.library = library, .index = i})->handle);
  }
  return library->handle;
}

std::shared_ptr<Module> module_in(Library& library, const ContextPtr& context) {
  if (const auto found = library.modules.find(context->id); found != library.modules.end()) {
    return lookup<Module>(found->second);
  }
  auto module = create_module(library.code(), context, &library);
  library.modules[context->id] = module->handle;
  return module;
}

std::shared_ptr<Module> current_module(CUlibrary handle) {
  return module_in(*lookup<Library>(handle), current_context());
}

CUfunction function_in(const Kernel& kernel, const ContextPtr& context) {
  return module_in(*kernel.library, context)->functions[kernel.index];
}

}  // namespace

FunctionPtr resolve_function(CUfunction handle, const ContextPtr& context) {
  if (const auto kernel = registry<Kernel>().find(reinterpret_cast<CUkernel>(handle))) {
    handle = function_in(*kernel, context ? context : current_context());
  }
  return lookup<Function>(handle);
}

extern "C" {

CUresult cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option* jit_options,
                           void** jit_values, unsigned jit_count, CUlibraryOption* /*options*/,
                           void** /*values*/, unsigned /*count*/) {
  return call(__func__, [&] {
    CUlibrary& result = deref(handle);
    require(image != nullptr, "the image is null");
    try {
      result = create_library(load_image(image, {jit_count, jit_options, jit_values}));
    } catch (const Refusal& refusal) {
      result = registry<Library>().add({.image = refusal})->handle;
    }
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* handle, const char* path, CUjit_option* jit_options,
                               void** jit_values, unsigned jit_count, CUlibraryOption* /*options*/,
                               void** /*values*/, unsigned /*count*/) {
  return call(__func__, [&] {
    CUlibrary& result = deref(handle);
    result = create_library(load_image_file(path, {jit_count, jit_options, jit_values}));
  });
}

CUresult cuLibraryUnload(CUlibrary handle) {
  return call(__func__, [&] {
    const auto library = lookup<Library>(handle);
    check_unsafe_call();
    for (const auto& [context, module] : std::map(library->modules)) {
      if (const auto loaded = registry<Module>().find(module)) wait_for_context(loaded->context);
    }
    registry<Library>().remove(lookup<Library>(handle)->handle);
    for (const auto& [context, module] : library->modules) unload_module(*lookup<Module>(module));
    for (const CUkernel kernel : library->kernels) registry<Kernel>().remove(kernel);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  return call(__func__, [&] {
    const auto library = lookup<Library>(handle);
    const size_t index = find_kernel(library->code(), name);
    deref(kernel) = library->kernels[index];
  });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary handle) {
  return call(__func__, [&] { deref(count) = lookup<Library>(handle)->code().kernels().size(); });
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned capacity, CUlibrary handle) {
  return call(__func__, [&] {
    const auto& all = lookup<Library>(handle)->kernels;
    std::copy_n(all.begin(), std::min<size_t>(capacity, all.size()), &deref(kernels));
  });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary handle) {
  return call(__func__, [&] { deref(module) = current_module(handle)->handle; });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary handle,
                            const char* name) {
  return call(__func__, [&] { get_global(*current_module(handle), name, address, size); });
}

CUresult cuLibraryGetManaged(CUdeviceptr* address, size_t* size, CUlibrary handle,
                             const char* name) {
  return call(__func__, [&] {
    const auto module = current_module(handle);
    const auto matches = [wanted = std::string_view(&deref(name))](const ptx::GlobalInfo& global) {
      return global.managed && global.name == wanted;
    };
    if (std::ranges::none_of(module->code.globals(), matches)) {
      refuse(CUDA_ERROR_NOT_FOUND, "there is no managed variable named '{}'", name);
    }
    get_global(*module, name, address, size);
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  return call(__func__, [&] {
    const auto context = current_context();
    // Loading code into a context waits for the context's work.
    if (!lookup<Kernel>(handle)->library->modules.contains(context->id)) wait_for_context(context);
    deref(function) = function_in(*lookup<Kernel>(handle), context);
  });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel handle) {
  return call(__func__, [&] { deref(library) = lookup<Kernel>(handle)->library->handle; });
}

}  // extern "C"
}  // namespace cupola::sim
