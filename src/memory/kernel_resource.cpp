#include "core/failure.hpp"
#include "device/capture.hpp"
#include "memory/kernel_resource_state.hpp"

namespace cupola {
namespace detail {
namespace {

struct DriverObject final : Releasable {
  bool free() override {
    if (has_been_reset(*context)) return true;
    const RelaxedCapture relaxed;
    destroy(ContextScope{*context}.cuda);
    return true;
  }
  std::string describe() const override { return fmt::format("a {}", noun); }

  ContextPointer context;
  std::string_view noun;
  std::function<void(const Driver&)> destroy;
  Owner parent;
};

}  // namespace

Buffer stand_in_for_object(const ContextPointer& context, std::string_view noun,
                           std::function<void(const Driver&)> destroy, Owner parent) {
  auto object = make_state<DriverObject>();
  object->context = context;
  object->noun = noun;
  object->destroy = std::move(destroy);
  object->parent = std::move(parent);
  return Buffer::borrow(0, 0, std::move(object));
}

}  // namespace detail

Device KernelResource::device() const { return Device{detail::state_of(*this).device}; }

}  // namespace cupola
