// What a program can ask of, and set on, a kernel or a function.

#include <algorithm>

#include "driver/code/code.hpp"

namespace cupola::sim {
namespace {

int built_in_attribute(const ptx::KernelInfo& info, CUfunction_attribute which) {
  const ptx::Dim3 cluster = info.required_cluster.value_or(ptx::Dim3{});
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      if (!info.max_threads) return hardware::kThreadsPerBlock;
      return std::min<uint64_t>(volume(*info.max_threads), hardware::kThreadsPerBlock);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return info.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return info.const_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return info.local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return info.registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return info.target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return hardware::kComputeCapability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return std::max(0, hardware::kSharedPerBlock - static_cast<int>(info.static_shared_bytes));
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return info.explicit_cluster;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return cluster[0];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return cluster[1];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return cluster[2];
    case CU_FUNC_ATTRIBUTE_CACHE_MODE_CA:
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: return 0;
    default: break;  // Later releases add more.
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "there is no function attribute {}", static_cast<int>(which));
}

int kernel_attribute(Kernel& kernel, CUfunction_attribute which, CUdevice device) {
  const FunctionSettings& settings = kernel.settings[get_device(device).ordinal];
  const auto set = settings.find(which);
  return set != settings.end() ? set->second : built_in_attribute(kernel.info(), which);
}

void set_function_attribute(FunctionSettings& settings, const ptx::KernelInfo& info,
                            CUfunction_attribute which, int value) {
  const auto require_within = [&](int least, int most) {
    require(value >= least && value <= most, "{}: attribute {} must be from {} to {}, not {}",
            info.name, static_cast<int>(which), least, most, value);
  };
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      require_within(0, hardware::kSharedPerBlockOptIn - info.static_shared_bytes);
      break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: require_within(-1, 100); break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      require(!info.required_cluster, "{}: its cluster size was compiled in", info.name);
      require_within(0, INT32_MAX);
      break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: value = value != 0; break;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      require_within(0, CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
      break;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE, "function attribute {} cannot be set",
             static_cast<int>(which));
  }
  settings[which] = value;
}

void get_parameter(const ptx::KernelInfo& info, size_t index, size_t* offset, size_t* size) {
  require(index < info.parameters.size(), "{} has {} parameters, so none at index {}", info.name,
          info.parameters.size(), index);
  deref(offset) = info.parameters[index].offset;
  set_if_wanted(size, info.parameters[index].size);
}

}  // namespace

int Function::attribute(CUfunction_attribute which) const {
  if (const auto set = settings.find(which); set != settings.end()) return set->second;
  return kernel ? kernel_attribute(*kernel, which, module->context->device->ordinal)
                : built_in_attribute(info(), which);
}

void check_cache_config(CUfunc_cache config) {
  const auto value = static_cast<unsigned>(config);
  require(value <= CU_FUNC_CACHE_PREFER_EQUAL, "there is no cache configuration {}", value);
}

extern "C" {

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel handle,
                              CUdevice device) {
  return call(__func__,
              [&] { deref(value) = kernel_attribute(*lookup<Kernel>(handle), which, device); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel handle,
                              CUdevice device) {
  return call(__func__, [&] {
    const auto kernel = lookup<Kernel>(handle);
    set_function_attribute(kernel->settings[get_device(device).ordinal], kernel->info(), which,
                           value);
  });
}

CUresult cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache config, CUdevice device) {
  return call(__func__, [&] {
    lookup<Kernel>(handle);
    get_device(device);
    check_cache_config(config);
  });
}

CUresult cuKernelGetName(const char** name, CUkernel handle) {
  return call(__func__, [&] { deref(name) = lookup<Kernel>(handle)->info().name.c_str(); });
}

CUresult cuKernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* size) {
  return call(__func__, [&] {
    current_context();
    get_parameter(lookup<Kernel>(handle)->info(), index, offset, size);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction handle) {
  return call(__func__, [&] { deref(value) = lookup<Function>(handle)->attribute(which); });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute which, int value) {
  return call(__func__, [&] {
    const auto function = lookup<Function>(handle);
    set_function_attribute(function->settings, function->info(), which, value);
  });
}

CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache config) {
  return call(__func__, [&] {
    lookup<Function>(handle);
    check_cache_config(config);
  });
}

CUresult cuFuncGetName(const char** name, CUfunction handle) {
  return call(__func__, [&] { deref(name) = lookup<Function>(handle)->info().name.c_str(); });
}

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return call(__func__,
              [&] { get_parameter(lookup<Function>(handle)->info(), index, offset, size); });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction handle) {
  return call(__func__, [&] { deref(module) = lookup<Function>(handle)->module->handle; });
}

CUresult cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction handle) {
  return call(__func__, [&] {
    lookup<Function>(handle);
    deref(state) = CU_FUNCTION_LOADING_STATE_LOADED;
  });
}

CUresult cuFuncLoad(CUfunction handle) {
  return call(__func__, [&] { lookup<Function>(handle); });
}

}  // extern "C"
}  // namespace cupola::sim
