#include <algorithm>
#include <unordered_map>

#include "code/binary/cubin.hpp"
#include "code/binary/fatbin.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"

namespace cupola::detail {
namespace {

/// The kernels of several forms of one module. The first form to have a kernel gives its offsets.
class KernelList {
 public:
  void add_cubin(const Cubin& cubin) {
    for (Signature& signature : cubin.signatures()) add(std::move(signature));
  }
  void add_ptx(std::string_view ptx, bool may_add_kernels) {
    for (Signature& signature : signatures_in_ptx(ptx)) {
      if (const auto known = places_.find(signature.symbol); known != places_.end()) {
        adopt_types(all[known->second], signature);
      } else if (may_add_kernels) {
        add(std::move(signature));
      }
    }
  }

  std::vector<Signature> all;

 private:
  void add(Signature signature) {
    if (places_.emplace(signature.symbol, all.size()).second) all.push_back(std::move(signature));
  }

  std::unordered_map<std::string, std::size_t> places_;
};

}  // namespace

void adopt_types(Signature& layout, const Signature& typed) {
  const auto agree = [](const Parameter& known, const Parameter& other) {
    return other.size == 0 || other.size == known.size;
  };
  if (!std::ranges::equal(layout.parameters, typed.parameters, agree)) return;
  for (std::size_t i = 0; i < typed.parameters.size(); ++i) {
    Parameter& parameter = layout.parameters[i];
    Parameter adopted = typed.parameters[i];
    if (adopted.kind == Parameter::Kind::Unknown && adopted.type_name.empty()) continue;
    adopted.offset = parameter.offset;
    if (adopted.size == 0) {  // A name is all that is known of it.
      parameter.type_name = std::move(adopted.type_name);
      apply_type_name(parameter);
    } else {
      parameter = std::move(adopted);
    }
  }
}

std::vector<Signature> signatures_in(CodeType type, std::string_view code, std::string_view what) {
  if (type > CodeType::Fatbin) return {};
  // The driver goes by the bytes, whatever they were called.
  KernelList kernels;
  const auto add_cubin = [&](std::string_view bytes) {
    const Cubin cubin{bytes, what};
    kernels.add_cubin(cubin);
    kernels.add_ptx(cubin.embedded_ptx(), false);
  };
  if (code.starts_with(kFatbinMagic)) {
    const std::vector<FatbinEntry> entries = fatbin_entries(code, what);
    for (const FatbinEntry& entry : entries) {
      if (entry.type == CodeType::Cubin) add_cubin(entry.code);
    }
    for (const FatbinEntry& entry : entries) {
      if (entry.type == CodeType::Ptx) kernels.add_ptx(entry.code, true);
    }
  } else if (code.starts_with(ELFMAG)) {
    add_cubin(code);
  } else {
    kernels.add_ptx(code, true);
  }
  for (Signature& signature : kernels.all) apply_mangled_types(signature);
  return std::move(kernels.all);
}

}  // namespace cupola::detail
