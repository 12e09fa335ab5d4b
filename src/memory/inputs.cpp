#include "memory/inputs.hpp"

#include <mutex>

#include <cupola/memory/device_memory_resource.hpp>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {
namespace detail {

std::string SymbolState::describe() const {
  if (kind == Kind::Condition) return "a graph condition";
  return fmt::format("the {} input '{}'", kind == Kind::Scalar ? to_string(dtype) : "buffer", name);
}

Buffer make_input_buffer(SymbolPointer input) {
  if (input->size == 0 || input->size > PTRDIFF_MAX) {
    fail<ValueError>("{} cannot have {} bytes", input->describe(), input->size);
  }
  Buffer buffer = Buffer::borrow(0, input->size);
  state_of(buffer).input = std::move(input);
  return buffer;
}

const SymbolPointer& input_of(const Buffer& buffer) { return state_of(buffer).input; }

std::size_t offset_of(const Buffer& buffer) { return state_of(buffer).input_offset; }

std::uintptr_t stand_in_address(const Buffer& input, Device device) {
  static std::mutex mutex;
  BufferState& root = state_of(input).root();
  std::unique_lock lock{mutex};
  if (!root.stand_in) {
    lock.unlock();  // Allocating may release other objects, and run their owners' code.
    const RelaxedCapture relaxed;
    const Stream stream{device};
    const Buffer memory =
        std::make_shared<DeviceMemoryResource>(device)->allocate(root.size, stream);
    stream.sync();
    const std::lock_guard again{mutex};
    if (!root.stand_in) root.stand_in = memory;
  }
  return root.stand_in->handle() + offset_of(input);
}

unsigned fill_width(const ScalarInput& value) {
  const std::size_t width = size_of(value.dtype());
  if (width > 4)
    fail<ValueError>("a fill takes 1, 2, or 4 bytes, not {}", state_of(value).describe());
  return width;
}

}  // namespace detail

std::optional<GraphCondition> Symbol::as_condition() const {
  if (detail::state_of(*this).kind != detail::SymbolState::Kind::Condition) return std::nullopt;
  return detail::Access::wrap<GraphCondition>(state_);
}

std::optional<ScalarInput> Symbol::as_input() const {
  if (detail::state_of(*this).kind != detail::SymbolState::Kind::Scalar) return std::nullopt;
  return detail::Access::wrap<ScalarInput>(state_);
}

std::uint64_t GraphCondition::handle() const { return detail::state_of(*this).condition; }

const std::string& ScalarInput::name() const { return detail::state_of(*this).name; }

DType ScalarInput::dtype() const { return detail::state_of(*this).dtype; }

}  // namespace cupola
