// The driver's own linker. Its result holds the inputs as they are, and they are joined on loading.

#include "driver/code/code.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim {
namespace {

struct Link {
  static constexpr const char* kKind = "link state";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUlinkState handle = nullptr;
  std::vector<std::string> inputs;
  std::string result;
};

void add_input(CUlinkState handle, CUjitInputType type, std::string image) {
  const auto link = lookup<Link>(handle);
  // Only the device runtime comes as a library, and the interpreter has what it needs of that.
  if (type == CU_JIT_INPUT_LIBRARY) return;
  if (type != CU_JIT_INPUT_CUBIN && type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "the simulator links only PTX, cubins and fatbins");
  }
  link->inputs.push_back(std::move(image));
}

}  // namespace

extern "C" {

CUresult cuLinkCreate_v2(unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/,
                         CUlinkState* handle) {
  return call(__func__, [&] {
    CUlinkState& result = deref(handle);
    result = registry<Link>().add({})->handle;
  });
}

CUresult cuLinkAddData_v2(CUlinkState handle, CUjitInputType type, void* data, size_t size,
                          const char* /*name*/, unsigned /*count*/, CUjit_option* /*options*/,
                          void** /*values*/) {
  return call(__func__, [&] {
    require(size <= ptx::kMaxImageBytes, "an input of {} bytes is over the limit", size);
    add_input(handle, type, {&deref(static_cast<const char*>(data)), size});
  });
}

CUresult cuLinkAddFile_v2(CUlinkState handle, CUjitInputType type, const char* path,
                          unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/) {
  return call(__func__, [&] { add_input(handle, type, read_image_file(path)); });
}

CUresult cuLinkComplete(CUlinkState handle, void** image, size_t* size) {
  return call(__func__, [&] {
    const auto link = lookup<Link>(handle);
    link->result = ptx::bundle_images(link->inputs);
    deref(image) = link->result.data();
    set_if_wanted(size, link->result.size());
  });
}

CUresult cuLinkDestroy(CUlinkState handle) {
  return call(__func__, [&] { registry<Link>().remove(lookup<Link>(handle)->handle); });
}

}  // extern "C"
}  // namespace cupola::sim
