#pragma once

#include <span>

#include <cupola/graph/node_params.hpp>

namespace cupola::detail {

/// Visits a node's fields, each by its role. A kind lists its fields once, and finding its buffers,
/// binding its inputs, saving it and loading it all follow from that.
class Fields {
 public:
  virtual ~Fields() = default;

  // Numbers mean the same in any process.

  template <class... Numbers>
    requires(std::is_arithmetic_v<Numbers> && ...)
  void numbers(Numbers&... values) {
    if (sees_numbers) (bytes(std::as_writable_bytes(std::span{&values, 1})), ...);
  }
  void numbers(Dim3& size) {
    if (sees_numbers) bytes(std::as_writable_bytes(std::span{&size, 1}));
  }
  /// A flag or an enumeration, whose greatest value is `last`.
  template <class T>
    requires(sizeof(T) == 1)
  void choice(T& value, T last) {
    if (sees_numbers)
      small(reinterpret_cast<std::uint8_t&>(value), static_cast<std::uint8_t>(last));
  }
  /// For a number that no sound file holds.
  virtual void refuse(std::string_view /*cause*/) {}

  // Operands have to be kept alive, and to be found again in another process.

  virtual void memory(MemoryOperand& operand) = 0;
  virtual void buffer(Buffer& buffer) = 0;
  /// An input that stands for `value`, if there is one.
  virtual void scalar(std::optional<ScalarInput>& input, std::uint32_t& value) = 0;
  virtual void condition(std::optional<GraphCondition>& condition) = 0;
  virtual void event(Event& event) = 0;
  virtual void callback(HostCallback& function) = 0;
  /// The kernel and its arguments, without the config.
  virtual void call(KernelCall& call) = 0;
  /// The devices and the address of the memory that a node allocates.
  virtual void allocation(node::Allocate& allocation) = 0;
  virtual void freed(std::uintptr_t& address) = 0;
  /// For a node whose fields Cupola does not know.
  virtual void unknown() = 0;

  const bool sees_numbers;

 protected:
  explicit Fields(bool numbers_too = false) : sees_numbers(numbers_too) {}

  virtual void bytes(std::span<std::byte> /*number*/) {}
  virtual void small(std::uint8_t& /*value*/, std::uint8_t /*last*/) {}
};

/// A base for visitors that care about few of the operands.
class SomeFields : public Fields {
 public:
  using Fields::Fields;

  void memory(MemoryOperand&) override {}
  void buffer(Buffer&) override {}
  void scalar(std::optional<ScalarInput>&, std::uint32_t&) override {}
  void condition(std::optional<GraphCondition>&) override {}
  void event(Event&) override {}
  void callback(HostCallback&) override {}
  void call(KernelCall&) override {}
  void allocation(node::Allocate&) override {}
  void freed(std::uintptr_t&) override {}
  void unknown() override {}
};

}  // namespace cupola::detail
