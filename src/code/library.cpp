// Loading code into the driver, and getting it out again.

#include <algorithm>
#include <deque>
#include <unordered_map>

#include <cupola/core/lifetime.hpp>

#include "code/binary/binary_info.hpp"
#include "code/code_state.hpp"
#include "code/compile/source_text.hpp"
#include "code/signature/type_names.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"

namespace cupola::detail {
namespace {

/// A library that nobody holds. Unloading waits for every kernel on the device, which a destructor
/// should not, so it is left for a moment that waits anyway.
struct Retired {
  CUlibrary handle;
  /// Its code if the library may be handed to the next holder of the same code; else empty.
  std::string reusable_for;
};

struct Libraries {
  std::mutex mutex;
  std::deque<Retired> retired;
  std::unordered_map<CUlibrary, std::weak_ptr<ObjectCodeState>> exposed;
};

// A worker that is sent the same few modules over and over loads each once.
constexpr std::size_t kSpareLibraries = 8;

std::atomic<bool> unloads_exposed_code{true};

CUlibrary take_spare(std::string_view code) {
  auto& libraries = immortal<Libraries>();
  const std::lock_guard lock{libraries.mutex};
  const auto spare = std::ranges::find(libraries.retired, code, &Retired::reusable_for);
  if (spare == libraries.retired.end()) return nullptr;
  CUlibrary handle = spare->handle;
  libraries.retired.erase(spare);
  return handle;
}

void unload_retired(std::size_t spares_to_keep) noexcept {
  std::vector<CUlibrary> handles;
  {
    auto& libraries = immortal<Libraries>();
    const std::lock_guard lock{libraries.mutex};
    std::deque<Retired>& retired = libraries.retired;
    for (auto entry = retired.end(); entry != retired.begin();) {
      if (!(--entry)->reusable_for.empty() && spares_to_keep > 0) {
        --spares_to_keep;
      } else {
        handles.push_back(entry->handle);
        entry = retired.erase(entry);
      }
    }
  }
  for (CUlibrary handle : handles) {
    try {
      const RelaxedCapture relaxed;
      driver().cuLibraryUnload(handle);
    } catch (const std::exception& error) {
      warn(fmt::format("releasing library {}: {}", static_cast<void*>(handle), error.what()));
    }
  }
}

std::string advice_on_linking(std::string_view code) {
  std::vector<std::string> missing = unlinked_symbols(code);
  if (missing.empty()) return {};
  const bool needs_runtime = std::ranges::any_of(missing, [](const std::string& symbol) {
    return symbol.starts_with("cuda") || symbol.starts_with("__cuda");
  });
  std::ranges::transform(missing, missing.begin(), demangle);
  return fmt::format(
      "The code is relocatable and does not define {}: use a Linker to join it with {}",
      join(missing),
      needs_runtime
          ? "the device runtime, the toolkit's libcudadevrt.a, as an ObjectCode of the type library"
          : "the code that does");
}

std::string advice_on_loading(CUresult status, std::string_view code) {
  if (std::string advice = advice_on_linking(code); !advice.empty()) return advice;
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    const std::string version = ptx_directive(code, ".version");
    return fmt::format(
        "The code {}, too new for this driver, which supports CUDA {}: compile to a cubin, "
        "use a compiler no newer than the driver, or upgrade the driver",
        version.empty() ? "holds PTX" : fmt::format("is PTX {}", version),
        cuda_version_text(driver().version));
  }
  if (status != CUDA_ERROR_NO_BINARY_FOR_GPU && status != CUDA_ERROR_INVALID_PTX) return {};
  const std::string built_for = arch_of(code);
  const Device device = Device::current();
  const std::string needed = "sm_" + device.arch();
  if (built_for.starts_with(needed)) return {};
  // Older PTX runs on any later GPU, so its failure has another cause.
  if (status == CUDA_ERROR_INVALID_PTX &&
      (!built_for.starts_with("sm_") ||
       std::atoi(built_for.c_str() + 3) < std::stoi(device.arch()))) {
    return {};
  }
  return fmt::format("The code was built for {}, but device {} is {}: compile it for {}",
                     built_for.empty() ? "other GPUs" : built_for, device.id(), needed, needed);
}

}  // namespace

CUlibrary ObjectCodeState::library() {
  if (CUlibrary handle = loaded.load(std::memory_order_acquire)) return handle;
  if (contents.type > CodeType::Fatbin) {
    fail<StateError>("Unsupported code type \"{}\": link it into a cubin before using its kernels",
                     to_string(contents.type));
  }
  const std::string& code = completed().code;
  require_complete(code, label());
  const Driver& cuda = driver();

  std::unique_lock lock{mutex};
  if (!loaded) loaded = contents.may_have_variables ? nullptr : take_spare(code);
  if (loaded) return loaded;

  add_collector([]() noexcept { unload_retired(0); });
  lock.unlock();  // Unloading may reach the warning sink, which is the user's code.
  unload_retired(kSpareLibraries);
  lock.lock();
  if (!loaded) {
    CUlibrary handle = nullptr;
    const RelaxedCapture relaxed;
    const CUresult status = cuda.cuLibraryLoadData.attempt(&handle, code.c_str(), nullptr, nullptr,
                                                           0, nullptr, nullptr, 0);
    if (status != CUDA_SUCCESS) fail_to_load(status, cuda.cuLibraryLoadData.name);
    loaded = handle;
  }
  return loaded;
}

void ObjectCodeState::fail_to_load(CUresult status, const char* call) const {
  throw_driver_error(status, call, label(), advice_on_loading(status, contents.code));
}

bool ObjectCodeState::free() {
  if (!loaded) return true;
  const bool is_reusable = !contents.may_have_variables && !is_exposed;
  auto& libraries = immortal<Libraries>();
  const std::lock_guard lock{libraries.mutex};
  if (is_exposed) libraries.exposed.erase(loaded);
  if (is_exposed && !unloads_exposed_code) return true;
  libraries.retired.push_back({loaded, is_reusable ? std::move(contents.code) : std::string{}});
  return true;
}

void expose(const std::shared_ptr<ObjectCodeState>& code) {
  if (code->is_exposed) return;
  auto& libraries = immortal<Libraries>();
  const std::lock_guard lock{libraries.mutex};
  libraries.exposed[code->loaded] = code;
  code->is_exposed = true;
}

std::optional<ObjectCode> code_with_handle(CUlibrary handle) {
  auto& libraries = immortal<Libraries>();
  const std::lock_guard lock{libraries.mutex};
  const auto found = libraries.exposed.find(handle);
  auto code = found == libraries.exposed.end() ? nullptr : found->second.lock();
  if (!code) return std::nullopt;
  return Access::wrap<ObjectCode>(std::move(code));
}

}  // namespace cupola::detail

void cupola::leave_exposed_code_loaded() noexcept { detail::unloads_exposed_code = false; }
