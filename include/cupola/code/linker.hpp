#pragma once

#include <string>
#include <vector>

#include <cupola/code/object_code.hpp>
#include <cupola/code/options.hpp>

struct nvJitLink;

namespace cupola {

namespace detail {
struct LinkerState;
}

/// Joins code of any type with nvJitLink. For a named architecture it needs no driver.
class Linker : public Handle<detail::LinkerState> {
 public:
  explicit Linker(std::vector<ObjectCode> inputs, LinkerOptions options = {});

  /// To `Cubin`, or from LTO-IR to `Ptx` or, with nvJitLink 13.4, to `LtoIr`. The result keeps the
  /// inputs' signatures and symbol mappings. Throws `CompileError`.
  ObjectCode link(CodeType target = CodeType::Cubin) const;

  /// Of the last link.
  std::string error_log() const;
  std::string info_log() const;
  /// nvJitLink's handle for the last link, or one with no inputs before the first; null once
  /// closed.
  nvJitLink* handle() const;
};

}  // namespace cupola
