#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <cupola/core/dtype.hpp>
#include <cupola/core/handle.hpp>

namespace cupola {

namespace detail {
struct SymbolState;
}

class GraphCondition;
class ScalarInput;

/// A kernel argument that a graph knows by identity, since its bits are not for keeps.
class Symbol : public Handle<const detail::SymbolState> {
 public:
  /// Each is empty if it is the other.
  std::optional<GraphCondition> as_condition() const;
  std::optional<ScalarInput> as_input() const;

 private:
  friend struct detail::Access;
  friend class GraphCondition;
  friend class ScalarInput;
  using Handle::Handle;
};

/// What a conditional node tests. A kernel takes it as a `cudaGraphConditionalHandle`.
class GraphCondition : public Symbol {
 public:
  std::uint64_t handle() const;

  friend bool operator==(const GraphCondition& a, const GraphCondition& b) {
    return a.handle() == b.handle();
  }

 private:
  friend struct detail::Access;
  explicit GraphCondition(std::shared_ptr<const detail::SymbolState> state)
      : Symbol(std::move(state)) {}
};

/// A number that is given to a graph when it is launched.
class ScalarInput : public Symbol {
 public:
  const std::string& name() const;
  DType dtype() const;

 private:
  friend struct detail::Access;
  explicit ScalarInput(std::shared_ptr<const detail::SymbolState> state)
      : Symbol(std::move(state)) {}
};

}  // namespace cupola
