#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/array/npy.hpp>
#include <cupola/code/launch_config.hpp>
#include <cupola/graph/definition.hpp>
#include <cupola/launch/argument.hpp>
#include <cupola/tuning/benchmark.hpp>

namespace cupola::cli {

extern const char* const kOperandHelp;

/// One ARG of the command line: a number, or an array that is read, written or both.
class Operand {
 public:
  /// Reads the input file, and checks that the output could be written.
  /// A graph may have `declared` its shape and type.
  explicit Operand(std::string_view text, const GraphInput* declared = nullptr);

  /// Gives an array its first contents, or gives them back.
  void upload(const Stream& stream);
  /// A 0-d input goes by value where a scalar is wanted.
  Argument argument(bool wants_scalar = false) const;

  /// What gives the arrays that are results their present contents back; empty if there are none.
  friend Enqueue restorer_of(std::span<const Operand> operands, const Stream& stream);
  friend void save_outputs(std::span<Operand> operands, const Stream& stream);
  /// Throws if a result would replace another, another operand's input, or the file `program`.
  friend void require_distinct_outputs(std::span<const Operand> operands,
                                       const std::string& program);
  friend void require_not_an_input(const std::string& output, std::span<const Operand> operands);

 private:
  std::optional<Argument> number_;
  NpyArray array_;
  std::optional<Buffer> buffer_;
  std::string input_;
  std::string output_;
};

/// From "1024", "32x32" or "32,32".
Dim3 parse_dims(std::string_view text, std::string_view what);

}  // namespace cupola::cli
