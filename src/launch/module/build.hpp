#pragma once

#include <map>

#include <cupola/launch/module.hpp>

#include "code/compile/compilation.hpp"
#include "launch/module/deduction.hpp"

namespace cupola::detail {

/// The target that has all of a GPU's instructions, such as sm_90a.
std::string own_target(Device device);

/// A module's source, compiled for one target. The module's mutex guards it.
///
/// Code that has been loaded cannot grow, so a template that is first called later gets a library
/// of its own, with its own copy of each variable. That is refused wherever it could be noticed.
class ModuleBuild {
 public:
  ModuleBuild(Program program, ModuleOptions options);
  /// Code with no source.
  explicit ModuleBuild(ObjectCode code) : main_(std::move(code)) {}

  const ObjectCode& code() const { return main_; }
  bool may_have(std::string_view name);
  /// Empty unless `name` means one kernel, whatever the arguments.
  std::optional<Kernel> plain_kernel(const std::string& name);
  Kernel kernel(const std::string& name);
  Kernel kernel_for(const std::string& name, Arguments arguments);
  Buffer global(std::string_view name, Device device);

 private:
  Compilation compilation(CodeType target, std::vector<std::string> expressions,
                          std::string epilogue) const;
  ObjectCode compile_with(std::vector<std::string> expressions) const;
  const std::string& source_text();
  std::vector<const Signature*> kernels_named(std::string_view name, bool with_instances) const;
  Kernel hand_out(const std::string& symbol);

  Kernel deduce(const std::string& name, Arguments arguments);
  Kernel choose_compiled(const std::string& name, Arguments arguments);
  Kernel instantiate(const std::string& expression);
  void require_no_shared_state(const ObjectCode& extra, const std::string& expression);

  std::optional<Program> program_;
  ModuleOptions options_{.cache = nullptr};
  ObjectCode main_;
  /// The later templates, by name expression.
  std::map<std::string, ObjectCode> extras_;
  /// The source and the user's headers, once they are needed.
  std::optional<std::string> source_text_;
  bool is_in_use_ = false;
  bool has_given_variable_ = false;
};

}  // namespace cupola::detail
