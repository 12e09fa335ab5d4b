// Hands a launch to the PTX interpreter, and serves its requests.

#include <cstdio>

#include "driver/core/log.hpp"
#include "driver/core/settings.hpp"
#include "driver/execution/conditions.hpp"
#include "driver/execution/launch.hpp"
#include "driver/memory/pool.hpp"
#include "driver/texture/texture.hpp"
#include "ptx/launch.hpp"

namespace cupola::sim {
namespace {

void write_now(std::FILE* file, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), file);
  std::fflush(file);
}

bool is_writable(const Allocation& allocation, const Context& context) {
  if (allocation.pool) {
    return allocation.pool->access(context.device->ordinal) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  }
  if (allocation.origin == Origin::kMapped) {
    return allocation.mapping.access(context.device->ordinal) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  }
  return (allocation.flags & CU_MEMHOSTREGISTER_READ_ONLY) == 0;
}

class KernelEnvironment final : public ptx::Environment {
 public:
  KernelEnvironment(const RunScope& scope, const std::string& kernel)
      : kernel_(kernel),
        context_(scope.context),
        conditions_(scope.conditions),
        work_(scope.work) {}

  std::optional<ptx::Mapping> find(uint64_t address) override {
    const std::lock_guard lock(driver_mutex());
    const auto found = find_allocation(address);
    if (!found || !found->storage || !is_accessible(*found, context_)) return {};
    // The host may be watching its own memory for a sign of how far the stream has come.
    if (found->placement == Placement::kHost) let_host_know(work_.clock);
    return ptx::Mapping{found->address,       found->size,
                        found->storage.get(), is_writable(*found, context_),
                        found->storage,       found->written};
  }

  std::string describe(uint64_t address) override {
    const std::lock_guard lock(driver_mutex());
    std::string text = describe_address(address);
    if (const auto found = find_allocation(address); found && !is_accessible(*found, context_)) {
      text +=
          fmt::format(", to which device {} has not been given access", context_.device->ordinal);
    }
    return text;
  }

  void blame_undefined(uint64_t address, const std::string& place) override {
    const std::lock_guard lock(driver_mutex());
    if (const auto found = find_allocation(address))
      found->undefined_by = ptx::demangled(kernel_) + " at " + place;
  }

  std::optional<ptx::Texture> find_texture(uint64_t handle) override {
    const std::lock_guard lock(driver_mutex());
    return texture_for_kernel(handle, context_);
  }

  uint64_t allocate(uint64_t size) override {
    const std::lock_guard lock(driver_mutex());
    const size_t heap_size = context_.limits[CU_LIMIT_MALLOC_HEAP_SIZE];
    if (size == 0 || size > heap_size || context_.heap_in_use > heap_size - size) return 0;
    try {
      const auto block = sim::allocate({.origin = Origin::kKernelHeap,
                                        .size = size,
                                        .device = context_.device,
                                        .context = &context_});
      context_.heap_in_use += size;
      return block->address;
    } catch (const std::exception&) {
      return 0;
    }
  }

  bool release(uint64_t address) override {
    const std::lock_guard lock(driver_mutex());
    const auto block = find_allocation(address);
    if (!block || block->address != address || block->origin != Origin::kKernelHeap ||
        block->context != &context_) {
      return false;
    }
    context_.heap_in_use -= block->size;
    free_allocation(block);
    return true;
  }

  void print(std::string_view text) override { write_now(stdout, text); }
  void print_assertion(std::string_view text) override { write_now(stderr, text); }

  bool set_conditional(uint64_t handle, uint32_t value) override {
    return conditions_ != nullptr && conditions_->set(handle, value);
  }

 private:
  const std::string& kernel_;
  Context& context_;
  ConditionValues* conditions_;
  const Work& work_;
};

CUresult result_of(ptx::Fault::Kind kind) {
  using enum ptx::Fault::Kind;
  switch (kind) {
    case kIllegalAddress: return CUDA_ERROR_ILLEGAL_ADDRESS;
    case kMisalignedAddress: return CUDA_ERROR_MISALIGNED_ADDRESS;
    case kInvalidAddressSpace: return CUDA_ERROR_INVALID_ADDRESS_SPACE;
    case kInvalidPc: return CUDA_ERROR_INVALID_PC;
    case kIllegalInstruction: return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case kStackOverflow: return CUDA_ERROR_HARDWARE_STACK_ERROR;
    case kAssert: return CUDA_ERROR_ASSERT;
    case kDeadlock: return CUDA_ERROR_LAUNCH_TIMEOUT;
    default: return CUDA_ERROR_LAUNCH_FAILED;
  }
}

}  // namespace

void KernelLaunch::run(const RunScope& scope) const {
  const Module& module = *function->module;
  KernelEnvironment environment(scope, module.code.kernels()[function->index].name);
  const ptx::Outcome outcome = ptx::run(module.code,
                                        {.kernel = function->index,
                                         .grid = grid_in_blocks(*function, shape),
                                         .block = shape.block,
                                         .cluster = cluster_size(*function, shape),
                                         .dynamic_shared_bytes = shape.shared_bytes,
                                         .parameters = arguments,
                                         .globals = module.addresses,
                                         .cooperative = shape.cooperative(),
                                         .multiprocessors = shape.multiprocessors,
                                         .cancel = scope.context.cancel.get(),
                                         .checks = settings().checks},
                                        environment);
  if (outcome.fault && outcome.fault->kind != ptx::Fault::Kind::kCancelled) {
    if (outcome.fault->kind != ptx::Fault::Kind::kAssert) tell_user(outcome.fault->message);
    throw Refusal(result_of(outcome.fault->kind), outcome.fault->message);
  }
  if (outcome.fault || outcome.has_polled) return;
  check_order(scope, outcome.spans, [code = module.code, index = function->index](uint32_t site) {
    return ptx::demangled(code.kernels()[index].name) + " at " + code.place_of(site);
  });
}

}  // namespace cupola::sim
