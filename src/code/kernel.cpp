#include <algorithm>

#include "code/native_launch.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"
#include "device/capture.hpp"

namespace cupola {
namespace detail {
namespace {

std::vector<Parameter> parameters_known_to_driver(const auto& get_info, auto handle) {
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

Kernel as_kernel(std::unique_ptr<KernelState> state) {
  const auto held = make_state<Held<std::unique_ptr<KernelState>>>(std::move(state));
  return Access::wrap<Kernel>(std::shared_ptr<KernelState>{held, held->value.get()});
}

std::optional<Kernel> own_kernel(CUkernel handle, const char* symbol) {
  if (!driver().cuKernelGetLibrary) return std::nullopt;
  CUlibrary library = nullptr;
  driver().cuKernelGetLibrary(&library, handle);
  const auto code = code_with_handle(library);
  return code ? std::optional{code->kernel(symbol)} : std::nullopt;
}

}  // namespace

int KernelState::attribute(CUfunction_attribute which, int device) const {
  int value = 0;
  if (foreign_function) {
    driver().cuFuncGetAttribute(&value, which, foreign_function);
  } else {
    driver().cuKernelGetAttribute(&value, which, handle, device);
  }
  return value;
}

void KernelState::set_attribute(CUfunction_attribute which, int value, int device) const {
  const Driver& cuda = driver();
  if (foreign_function) {
    cuda.cuFuncSetAttribute.check(cuda.cuFuncSetAttribute.attempt(foreign_function, which, value),
                                  name);
  } else {
    cuda.cuKernelSetAttribute.check(cuda.cuKernelSetAttribute.attempt(which, value, handle, device),
                                    name);
  }
}

Kernel kernel_of_node(CUkernel handle, CUfunction function) {
  if (!function) return Kernel::borrow(handle);
  const Driver& cuda = driver();
  const char* symbol = nullptr;
  cuda.cuFuncGetName(&symbol, function);
  if (const auto own = handle ? own_kernel(handle, symbol) : std::nullopt) return *own;

  auto state = std::make_unique<KernelState>();
  state->handle = handle;
  state->foreign_function = function;
  state->signature = {symbol, parameters_known_to_driver(cuda.cuFuncGetParamInfo, function)};
  apply_mangled_types(state->signature);
  state->name = state->signature.name();
  return as_kernel(std::move(state));
}

std::unique_ptr<KernelState> make_kernel_state(CUkernel handle, Signature known) {
  auto state = std::make_unique<KernelState>();
  state->handle = handle;
  if (needs_drivers_layout(known)) {
    const RelaxedCapture relaxed;
    const ContextScope scope{*any_context()};
    Signature layout{known.symbol,
                     parameters_known_to_driver(scope.cuda.cuKernelGetParamInfo, handle)};
    adopt_types(layout, known);
    apply_mangled_types(layout);
    known = std::move(layout);
  }
  state->name = known.name();
  state->signature = std::move(known);
  return state;
}

bool driver_agrees_on_sizes(const KernelState& kernel) {
  const RelaxedCapture relaxed;
  const ContextScope scope{*any_context()};
  return std::ranges::equal(
      parameters_known_to_driver(scope.cuda.cuKernelGetParamInfo, kernel.handle),
      kernel.signature.parameters, {}, &Parameter::size, &Parameter::size);
}

CUfunction KernelState::prepare(const ContextState& context, std::size_t shmem_size) {
  const RelaxedCapture relaxed;
  const ContextScope scope{context};
  const Driver& cuda = scope.cuda;
  CUfunction function = foreign_function;
  const CUresult status =
      function ? CUDA_SUCCESS : cuda.cuKernelGetFunction.attempt(&function, handle);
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
    std::size_t limit = attribute(kLimit, context.device);
    if (shmem_size > limit) {
      const std::size_t fixed = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, context.device);
      const std::size_t most =
          Device{context.device}.properties().max_shared_memory_per_block_optin();
      if (shmem_size > most - fixed) {
        fail<ValueError>(
            "{}: {} bytes of dynamic and {} of static shared memory exceed the device's limit of "
            "{} bytes per block",
            name, shmem_size, fixed, most);
      }
      set_attribute(kLimit, static_cast<int>(shmem_size), context.device);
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
  const char* symbol = nullptr;
  detail::driver().cuKernelGetName(&symbol, handle);
  if (const auto own = detail::own_kernel(handle, symbol)) return *own;

  auto state = detail::make_kernel_state(handle, {symbol, {}});
  state->owner = std::move(owner);
  return detail::as_kernel(std::move(state));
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
  if (!state_ || !other.state_) return state_ == other.state_;
  return state_->handle == other.state_->handle &&
         (state_->handle || state_->foreign_function == other.state_->foreign_function);
}

void KernelAttributes::change(int attribute, int value) const {
  detail::KernelState& kernel = state_of(kernel_);
  const detail::ContextScope scope{*detail::primary_context(device_.id())};
  if (kernel.code) kernel.code->is_exposed = true;  // This load must not serve equal code later.
  kernel.set_attribute(static_cast<CUfunction_attribute>(attribute), value, device_.id());
  if (attribute == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)
    kernel.was_given_cluster_size = value != 0;
  kernel.forget_limits();
}

int KernelAttributes::query(int attribute) const {
  const detail::KernelState& kernel = state_of(kernel_);
  const detail::ContextScope scope{*detail::primary_context(device_.id())};
  return kernel.attribute(static_cast<CUfunction_attribute>(attribute), device_.id());
}

}  // namespace cupola
