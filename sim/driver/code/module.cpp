#include <algorithm>

#include "driver/code/code.hpp"
#include "driver/graph/capture.hpp"

namespace cupola::sim {
namespace {

std::shared_ptr<Variable> allocate_variable(const ptx::GlobalInfo& info, const Context& context) {
  return std::make_shared<Variable>(
      allocate({.placement = info.managed ? Placement::kManaged : Placement::kDevice,
                .origin = Origin::kGlobal,
                .size = std::max<uint64_t>(info.size, 1),
                .device = context.device,
                .context = info.managed ? nullptr : &context}));
}

void initialize_variable(const Module& module, size_t index) {
  std::byte* storage = module.variables[index]->allocation->storage.get();
  module.code.initialize_global(index, module.addresses,
                                {storage, module.code.globals()[index].size});
}

void create_variables(Module& module, Library* library) {
  const auto globals = module.code.globals();
  if (library != nullptr) module.variables = library->managed_variables;
  module.variables.resize(globals.size());
  module.addresses.resize(globals.size());
  Variables managed(globals.size());
  std::vector<size_t> fresh;
  for (size_t i = 0; i < globals.size(); ++i) {
    if (!globals[i].referenced && !globals[i].managed) continue;
    if (!module.variables[i]) {
      module.variables[i] = allocate_variable(globals[i], *module.context);
      fresh.push_back(i);
    }
    module.addresses[i] = module.variables[i]->allocation->address;
    if (globals[i].managed) managed[i] = module.variables[i];
  }
  for (const size_t index : fresh) initialize_variable(module, index);
  if (library != nullptr) library->managed_variables = std::move(managed);
}

template <class Load>
CUresult load_module(const char* function, CUmodule* handle, Load load) {
  return call(function, [&] {
    const auto context = current_context();
    CUmodule& result = deref(handle);
    result = create_module(load(), context, nullptr)->handle;
  });
}

std::shared_ptr<Module> get_module(CUmodule handle) {
  auto module = lookup<Module>(handle);
  module->context->check();
  return module;
}

}  // namespace

std::shared_ptr<Module> create_module(const ptx::Module& code, const ContextPtr& context,
                                      Library* library) {
  Module draft{.code = code, .context = context};
  create_variables(draft, library);
  auto module = registry<Module>().add(std::move(draft));
  if (library != nullptr) module->library = library->handle;
  for (size_t i = 0; i < code.kernels().size(); ++i) {
    auto kernel = library != nullptr ? lookup<Kernel>(library->kernels[i]) : nullptr;
    module->functions.push_back(
        registry<Function>().add({.module = module, .index = i, .kernel = kernel})->handle);
  }
  return module;
}

void unload_module(Module& module) {
  module.unloaded = true;
  for (const CUfunction function : module.functions) registry<Function>().remove(function);
  if (const auto library = registry<Library>().find(module.library)) {
    library->modules.erase(module.context->id);
  }
  registry<Module>().remove(module.handle);
}

void unload_modules_of(const Context& context) {
  const auto belongs = [&](const Module& module) { return module.context.get() == &context; };
  for (const auto& module : registry<Module>().select(belongs)) unload_module(*module);
}

void get_global(Module& module, const char* name, CUdeviceptr* address, size_t* size) {
  require(address != nullptr || size != nullptr, "neither the address nor the size is asked for");
  const auto globals = module.code.globals();
  const auto found =
      std::ranges::find(globals, std::string_view(&deref(name)), &ptx::GlobalInfo::name);
  if (found == globals.end()) refuse(CUDA_ERROR_NOT_FOUND, "there is no global named '{}'", name);
  const size_t index = found - globals.begin();
  if (!module.variables[index]) {
    module.variables[index] = allocate_variable(*found, *module.context);
    initialize_variable(module, index);
  }
  set_if_wanted(address, module.variables[index]->allocation->address);
  set_if_wanted(size, found->size);
}

extern "C" {

CUresult cuModuleLoad(CUmodule* handle, const char* path) {
  return load_module(__func__, handle, [&] { return load_image_file(path); });
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return load_module(__func__, handle, [&] { return load_image(image); });
}

CUresult cuModuleLoadFatBinary(CUmodule* handle, const void* image) {
  return load_module(__func__, handle, [&] { return load_image(image); });
}

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return load_module(__func__, handle, [&] { return load_image(image, {count, options, values}); });
}

CUresult cuModuleUnload(CUmodule handle) {
  return call(__func__, [&] {
    const auto module = get_module(handle);
    if (module->library != nullptr) {
      refuse(CUDA_ERROR_NOT_PERMITTED, "a library's module is unloaded with the library");
    }
    check_unsafe_call();
    wait_for_context(module->context);
    unload_module(*module);
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return call(__func__, [&] { deref(mode) = CU_MODULE_LAZY_LOADING; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call(__func__, [&] {
    const auto module = get_module(handle);
    deref(function) = module->functions[find_kernel(module->code, name)];
  });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  return call(__func__, [&] { deref(count) = get_module(handle)->functions.size(); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned capacity, CUmodule handle) {
  return call(__func__, [&] {
    const auto& all = get_module(handle)->functions;
    std::copy_n(all.begin(), std::min<size_t>(capacity, all.size()), &deref(functions));
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule handle,
                              const char* name) {
  return call(__func__, [&] { get_global(*get_module(handle), name, address, size); });
}

}  // extern "C"
}  // namespace cupola::sim
