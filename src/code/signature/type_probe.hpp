#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/signature.hpp>

namespace cupola::detail {

/// Asks the compiler for kernels' parameter types, with every typedef and macro resolved.
///
/// The questions are name expressions, such as `types<decltype(kernel)>`, whose mangled names spell
/// the answers. `types` is never defined, so it leaves no trace in the code. A question about a
/// name that turns out to be no single kernel gets an empty answer.
class TypeProbe {
 public:
  /// `code` is searched for the namespaces that the kernels may lie in.
  explicit TypeProbe(std::string_view code) : code_(code) {}

  /// `kernel` is a name or a name expression.
  void ask(std::string kernel);
  /// Asks for each parameter apart, for a kernel whose whole list is too long for the demangler.
  void ask_one_by_one(std::string kernel, std::size_t parameter_count);

  bool is_empty() const { return questions_.empty(); }
  /// To follow the source.
  std::string epilogue() const;
  std::vector<std::string> expressions() const;

  struct Answer {
    std::string kernel;
    std::string symbol;
    /// Empty where the demangler gave up.
    std::vector<std::string> types;
  };
  /// From the symbols of `expressions()`.
  std::vector<Answer> answers(std::span<const std::string> symbols) const;

 private:
  struct Question {
    std::string kernel;
    /// 0 asks for the whole list.
    std::size_t parameter_count;
  };

  std::string_view code_;
  std::vector<Question> questions_;
};

/// Names that may be those of kernels: each word before a parenthesis, in the head of a
/// `__global__` declaration. They only say what to ask, and the compiler says what they are.
std::vector<std::string> likely_kernel_names(std::string_view code);

/// Opens the namespace `__cupola_`, in which every namespace of `code` is visible.
std::string open_own_namespace(std::string_view code);

/// A kernel's demangled name as source can spell it.
std::string as_expression(std::string name);

}  // namespace cupola::detail
