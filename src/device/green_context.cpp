#include <cupola/device/resources.hpp>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"

namespace cupola {
namespace detail {

struct SmState {
  static constexpr const char* kKind = "SMResource";
  enum class Origin : std::uint8_t { Whole, Split, DryRun };

  int device;
  Origin origin;
  /// Never empty.
  std::vector<CUdevResource> parts;
};

namespace {

struct GreenContexts {
  std::mutex mutex;
  std::map<CUcontext, std::weak_ptr<const ContextState>> by_handle;
};

struct GreenContextOwner final : Releasable {
  bool free() override {
    if (handle && !has_been_reset(*primary)) driver().cuGreenCtxDestroy(handle);
    return true;
  }
  std::string describe() const override { return "a green context"; }

  CUgreenCtx handle = nullptr;
  ContextPointer primary;
};

SmResource make_sms(int device, SmState::Origin origin, std::vector<CUdevResource> parts) {
  return Access::wrap<SmResource>(
      std::make_shared<const SmState>(SmState{device, origin, std::move(parts)}));
}

CUdevResource resource_of(const ContextState& context, CUdevResourceType type) {
  CUdevResource resource{};
  if (context.green) {
    driver().cuGreenCtxGetDevResource(context.green, &resource, type);
  } else {
    driver().cuDeviceGetDevResource(context.device, &resource, type);
  }
  return resource;
}

// The headers of CUDA 13.0 lack work queues. These are the type, and the words of its fields.
constexpr unsigned kWorkqueueConfig = 1000;
enum WorkqueueWord : std::uint8_t { kQueueDevice = 24, kQueueLimit, kQueueScope };

}  // namespace

ContextPointer find_green_context(CUcontext handle) {
  auto& all = immortal<GreenContexts>();
  const std::lock_guard lock{all.mutex};
  const auto found = all.by_handle.find(handle);
  return found == all.by_handle.end() ? nullptr : found->second.lock();
}

}  // namespace detail

using detail::driver;
using detail::state_of;
using Origin = detail::SmState::Origin;

SmResource SmResource::of(Device device) {
  CUdevResource all{};
  driver().cuDeviceGetDevResource(device.id(), &all, CU_DEV_RESOURCE_TYPE_SM);
  return detail::make_sms(device.id(), Origin::Whole, {all});
}

SmResource SmResource::of(const Context& context) {
  return detail::make_sms(state_of(context).device, Origin::Whole,
                          {detail::resource_of(state_of(context), CU_DEV_RESOURCE_TYPE_SM)});
}

Device SmResource::device() const { return Device{state_of(*this).device}; }

unsigned SmResource::sm_count() const {
  unsigned count = 0;
  for (const CUdevResource& part : state_of(*this).parts) count += part.sm.smCount;
  return count;
}

unsigned SmResource::min_partition_size() const {
  driver().require(13000, "min_partition_size");
  return state_of(*this).parts[0].sm.minSmPartitionSize;
}

unsigned SmResource::coscheduled_alignment() const {
  driver().require(13000, "coscheduled_alignment");
  return state_of(*this).parts[0].sm.smCoscheduledAlignment;
}

unsigned SmResource::flags() const {
  unsigned flags = 0;  // From CUDA 13.1 on, the field after the alignment.
  std::memcpy(&flags, state_of(*this).parts[0]._oversize + 3 * sizeof flags, sizeof flags);
  return flags;
}

const void* SmResource::handle() const noexcept { return state_ ? state_->parts.data() : nullptr; }

std::pair<std::vector<SmResource>, SmResource> SmResource::split(
    const SmSplitOptions& options) const {
  const detail::SmState& whole = state_of(*this);
  if (whole.origin != Origin::Whole)
    throw StateError(
        "the result of a split cannot be split: make a context of it, and split that context's");
  const std::vector<unsigned>& counts = options.counts;
  if (counts.empty()) throw ValueError("a split needs at least one count");
  const auto refuse = [&] {
    std::vector<std::string> sizes;
    sizes.reserve(counts.size());
    for (const unsigned count : counts) sizes.push_back(std::to_string(count));
    const unsigned step = whole.parts[0].sm.smCoscheduledAlignment;  // 0 before CUDA 13.
    detail::fail<ValueError>(
        "{} SMs cannot be split into groups of {}: the device rounds each up{}", sm_count(),
        detail::join(sizes), step > 0 ? fmt::format(" to a multiple of {}", step) : "");
  };
  if (counts.size() > sm_count() || std::ranges::max(counts) > sm_count()) refuse();

  if (options.ignore_coscheduling) driver().require(12050, "splitting with no coscheduling");

  // The driver makes equal groups only, so unequal ones are put together from its smallest.
  const bool are_equal = std::ranges::count(counts, counts[0]) == std::ssize(counts);
  unsigned made = are_equal ? counts.size() : sm_count();
  std::vector<CUdevResource> units(made);
  CUdevResource rest{};
  driver().cuDevSmResourceSplitByCount(
      units.data(), &made, whole.parts.data(), &rest,
      options.ignore_coscheduling ? CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING : 0,
      are_equal ? counts[0] : 0);
  units.resize(made);

  const Origin origin = options.dry_run ? Origin::DryRun : Origin::Split;
  std::vector<SmResource> groups;
  auto next = units.begin();
  for (const unsigned count : counts) {
    const auto first = next;
    for (unsigned got = 0; got < std::max(count, 1U); got += next++->sm.smCount) {
      if (next == units.end()) refuse();
    }
    groups.push_back(detail::make_sms(whole.device, origin, {first, next}));
  }
  std::vector<CUdevResource> left(next, units.end());
  if (left.empty() || rest.sm.smCount > 0) left.push_back(rest);
  return {std::move(groups), detail::make_sms(whole.device, origin, std::move(left))};
}

WorkqueueResource WorkqueueResource::of(const Context& context) {
  driver().require(13010, "a work-queue resource");
  WorkqueueResource queues;
  CUdevResourceType type{};
  std::memcpy(&type, &detail::kWorkqueueConfig, sizeof type);
  const CUdevResource native = detail::resource_of(state_of(context), type);
  static_assert(sizeof native == sizeof queues.words_);
  std::memcpy(queues.words_.data(), &native, sizeof native);
  return queues;
}

Device WorkqueueResource::device() const {
  return Device{static_cast<int>(words_[detail::kQueueDevice])};
}

WorkqueueResource::SharingScope WorkqueueResource::sharing_scope() const {
  return static_cast<SharingScope>(words_[detail::kQueueScope]);
}

void WorkqueueResource::set_sharing_scope(SharingScope scope) {
  words_[detail::kQueueScope] = static_cast<unsigned>(scope);
}

unsigned WorkqueueResource::concurrency_limit() const { return words_[detail::kQueueLimit]; }

void WorkqueueResource::set_concurrency_limit(unsigned limit) {
  if (limit < 1) throw ValueError("concurrency_limit must be at least 1");
  words_[detail::kQueueLimit] = limit;
}

Context create_green_context(const GreenContextOptions& options) {
  if (options.sms.empty()) throw ValueError("a green context needs an SMResource");
  const int device = state_of(options.sms[0]).device;
  std::vector<CUdevResource> parts;
  for (const SmResource& sms : options.sms) {
    const detail::SmState& state = state_of(sms);
    if (state.origin == Origin::DryRun)
      throw ValueError("the results of a dry run cannot make a context");
    if (state.device != device) throw ValueError("a context's resources must be of one device");
    if (sms.sm_count() == 0) throw ValueError("an SMResource with no SMs cannot make a context");
    parts.insert(parts.end(), state.parts.begin(), state.parts.end());
  }
  if (options.workqueue)
    std::memcpy(&parts.emplace_back(), options.workqueue->handle(), sizeof(CUdevResource));

  const auto owner = detail::make_state<detail::GreenContextOwner>();
  owner->primary = detail::checked_primary_context(device);
  const detail::RelaxedCapture relaxed;
  const detail::Driver& cuda = driver();
  if (parts.size() > 1)
    cuda.require(12050, "a green context of several resources or unequal groups");
  CUdevResourceDesc description = nullptr;
  cuda.cuDevResourceGenerateDesc.check(
      cuda.cuDevResourceGenerateDesc.attempt(&description, parts.data(), parts.size()), {},
      "The SM resources must all come from one split");
  cuda.cuGreenCtxCreate(&owner->handle, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
  const auto context = std::make_shared<detail::ContextState>();
  cuda.cuCtxFromGreenCtx(&context->handle, owner->handle);
  cuda.cuCtxGetId(context->handle, &context->id);
  context->device = device;
  context->owner = owner;
  context->green = owner->handle;

  auto& all = detail::immortal<detail::GreenContexts>();
  const std::lock_guard lock{all.mutex};
  std::erase_if(all.by_handle, [](const auto& entry) { return entry.second.expired(); });
  all.by_handle[context->handle] = context;
  return detail::Access::wrap<Context>(detail::ContextPointer{context});
}

}  // namespace cupola
