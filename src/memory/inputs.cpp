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
  // Different inputs get different addresses only so that they do not compare equal.
  constexpr int kOffsetBits = 44;
  static std::atomic<std::uintptr_t> serial;
  if (input->size == 0 || input->size >> kOffsetBits != 0) {
    fail<ValueError>("{} cannot have {} bytes", input->describe(), input->size);
  }
  Buffer buffer = Buffer::borrow(std::uintptr_t{1} << 63 | serial++ << kOffsetBits, input->size);
  state_of(buffer).input = std::move(input);
  return buffer;
}

const SymbolPointer& input_of(const Buffer& buffer) { return state_of(buffer).root().input; }

std::size_t offset_of(const Buffer& buffer) {
  BufferState& state = state_of(buffer);
  return state.address - state.root().address;
}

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

std::uint64_t GraphCondition::handle() const { return detail::state_of(*this).condition; }

const std::string& ScalarInput::name() const { return detail::state_of(*this).name; }

DType ScalarInput::dtype() const { return detail::state_of(*this).dtype; }

}  // namespace cupola
