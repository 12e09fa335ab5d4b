#include <algorithm>

#include "code/native_launch.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"
#include "device/capture.hpp"

namespace cupola {
namespace detail {
namespace {

std::vector<Parameter> parameters_known_to_driver(CUkernel handle) {
  const auto& get_info = driver().cuKernelGetParamInfo;
  std::vector<Parameter> parameters;
  // The driver gives no count; the first index that it refuses is the count.
  while (true) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const CUresult status = get_info.attempt(handle, parameters.size(), &offset, &size);
    if (status == CUDA_ERROR_INVALID_VALUE) return parameters;
    get_info.check(status);
    parameters.push_back(
        {.offset = static_cast<std::uint32_t>(offset), .size = static_cast<std::uint32_t>(size)});
  }
}

/// Asking loads the kernel, so it is done only where the code alone does not settle the layout.
bool needs_drivers_layout(const Signature& known) {
  // A parameter block is aligned to 16 bytes only, and its address depends on the GPU. So does the
  // offset of a parameter that needs more, whose size is then a multiple of 32.
  return known.parameters.empty() ||
         std::ranges::any_of(known.parameters, [](const Parameter& p) { return p.size % 32 == 0; });
}

int attribute_of(CUkernel kernel, CUfunction_attribute attribute, int device) {
  int value = 0;
  driver().cuKernelGetAttribute(&value, attribute, kernel, device);
  return value;
}

}  // namespace

std::unique_ptr<KernelState> make_kernel_state(CUkernel handle, Signature known) {
  auto state = std::make_unique<KernelState>();
  state->handle = handle;
  if (needs_drivers_layout(known)) {
    const RelaxedCapture relaxed;
    const ContextScope scope{*any_context()};
    Signature layout{known.symbol, parameters_known_to_driver(handle)};
    adopt_types(layout, known);
    apply_mangled_types(layout);
    known = std::move(layout);
  }
  state->name = known.name();
  state->signature = std::move(known);
  return state;
}

CUfunction KernelState::prepare(const ContextState& context, std::size_t shmem_size) {
  const RelaxedCapture relaxed;
  const ContextScope scope{context};
  const Driver& cuda = scope.cuda;
  CUfunction function = nullptr;
  const CUresult status = cuda.cuKernelGetFunction.attempt(&function, handle);
  if (status != CUDA_SUCCESS && code) code->fail_to_load(status, cuda.cuKernelGetFunction.name);
  cuda.cuKernelGetFunction.check(status, name);

  if (const auto cluster = required_cluster(*this, context))
    allow_cluster(*this, *cluster, context);

  const std::lock_guard lock{mutex_};
  const auto [entry, is_new] = by_context_.try_emplace(context.id);
  InContext& known = entry->second;
  if (is_new) {
    known.context_id = context.id;
    known.function = function;
  }
  if (shmem_size > known.shared_memory_limit) {
    // The limit starts at 48 KiB less the static memory, and is only ever raised.
    constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    std::size_t limit = attribute_of(handle, kLimit, context.device);
    if (shmem_size > limit) {
      const std::size_t fixed =
          attribute_of(handle, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, context.device);
      const std::size_t most =
          Device{context.device}.properties().max_shared_memory_per_block_optin();
      if (shmem_size > most - fixed) {
        fail<ValueError>(
            "{}: {} bytes of dynamic and {} of static shared memory exceed the device's limit of "
            "{} bytes per block",
            name, shmem_size, fixed, most);
      }
      cuda.cuKernelSetAttribute(kLimit, static_cast<int>(shmem_size), handle, context.device);
      limit = shmem_size;
    }
    known.shared_memory_limit = limit;
  }
  recent_[context.id % recent_.size()].store(&known, std::memory_order_release);
  return function;
}

void KernelState::forget_limits() {
  const std::lock_guard lock{mutex_};
  for (auto& entry : by_context_) entry.second.shared_memory_limit = 0;
  for (auto& known : recent_) known = nullptr;
}

}  // namespace detail

using detail::state_of;

Kernel Kernel::borrow(CUkern_st* handle, Owner owner) {
  if (!handle) throw ValueError("cannot borrow a null kernel");
  const detail::Driver& cuda = detail::driver();
  CUlibrary library = nullptr;
  const char* symbol = nullptr;
  cuda.cuKernelGetLibrary(&library, handle);
  cuda.cuKernelGetName(&symbol, handle);
  if (const auto code = detail::code_with_handle(library)) return code->kernel(symbol);

  const auto held = detail::make_state<detail::Held<std::unique_ptr<detail::KernelState>>>(
      detail::make_kernel_state(handle, {symbol, {}}));
  held->value->owner = std::move(owner);
  return Kernel{std::shared_ptr<detail::KernelState>{held, held->value.get()}};
}

CUkern_st* Kernel::handle() const noexcept {
  if (!state_) return nullptr;
  if (state_->code) detail::expose({state_, state_->code});
  return state_->handle;
}

const std::string& Kernel::name() const { return state_of(*this).name; }

const Signature& Kernel::signature() const { return state_of(*this).signature; }

std::optional<ObjectCode> Kernel::code() const {
  if (!state_of(*this).code) return std::nullopt;
  return detail::Access::wrap<ObjectCode>(
      std::shared_ptr<detail::ObjectCodeState>{state_, state_->code});
}

KernelAttributes Kernel::attributes(Device device) const { return {*this, device}; }

KernelOccupancy Kernel::occupancy(Device device) const { return {*this, device}; }

bool Kernel::operator==(const Kernel& other) const noexcept {
  return state_ && other.state_ ? state_->handle == other.state_->handle : state_ == other.state_;
}

void KernelAttributes::change(int attribute, int value) const {
  detail::KernelState& kernel = state_of(kernel_);
  const detail::ContextScope scope{*detail::primary_context(device_.id())};
  if (kernel.code) kernel.code->is_exposed = true;  // This load must not serve equal code later.
  const auto& set = scope.cuda.cuKernelSetAttribute;
  set.check(
      set.attempt(static_cast<CUfunction_attribute>(attribute), value, kernel.handle, device_.id()),
      kernel.name);
  if (attribute == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)
    kernel.was_given_cluster_size = value != 0;
  kernel.forget_limits();
}

int KernelAttributes::query(int attribute) const {
  CUkernel handle = state_of(kernel_).handle;
  const detail::ContextScope scope{*detail::primary_context(device_.id())};
  return detail::attribute_of(handle, static_cast<CUfunction_attribute>(attribute), device_.id());
}

}  // namespace cupola
