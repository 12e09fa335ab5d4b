#include <cupola/code/linker.hpp>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "api/compilers.hpp"
#include "api/driver.hpp"
#include "code/binary/binary_info.hpp"
#include "code/code_state.hpp"
#include "code/compile/flags.hpp"
#include "code/signature/signature_readers.hpp"

namespace cupola {
namespace detail {
namespace {

nvJitLinkInputType input_type(CodeType type) {
  switch (type) {
    case CodeType::Cubin: return NVJITLINK_INPUT_CUBIN;
    case CodeType::Ptx: return NVJITLINK_INPUT_PTX;
    case CodeType::Fatbin: return NVJITLINK_INPUT_FATBIN;
    case CodeType::LtoIr: return NVJITLINK_INPUT_LTOIR;
    case CodeType::Object: return NVJITLINK_INPUT_OBJECT;
    case CodeType::Library: return NVJITLINK_INPUT_LIBRARY;
  }
  return NVJITLINK_INPUT_NONE;
}

}  // namespace

/// One use of nvJitLink, which can link only once.
class LinkRun {
 public:
  LinkRun() = default;
  LinkRun(const LinkRun&) = delete;
  ~LinkRun() {
    // nvJitLink 12.4 can crash in destroying a link that has failed.
    if (handle && !exiting && (!has_failed_ || api_.version >= 13000))
      api_.nvJitLinkDestroy(&handle);
  }

  void start(const LinkerOptions& options) {
    name_ = options.name;
    // nvJitLink ends the process over these, where it refuses other unknown ones.
    if (std::ranges::count_if(options.arch, [](char c) { return c >= '0' && c <= '9'; }) == 1)
      fail<ValueError>("'{}' is no arch: name one such as sm_90", options.arch);
    flags_ = to_flags(options);
    if (api_.version < kHasOwnCache) std::erase(flags_, "-no-cache");
    check(api_.nvJitLinkCreate(&handle, flags_.size(), c_strings(flags_).data()),
          "nvJitLinkCreate");
  }

  std::string link(const std::vector<ObjectCode>& inputs, const LinkerOptions& options) {
    start(options);
    for (const ObjectCode& input : inputs) {
      ObjectCodeState& state = state_of(input);
      const std::string& code = state.completed().code;
      const std::size_t terminator = input.type() == CodeType::Ptx ? 1 : 0;
      const std::string& label = labels_.emplace_back(state.label());
      check(api_.nvJitLinkAddData(handle, input_type(input.type()), code.c_str(),
                                  code.size() + terminator, label.c_str()),
            "nvJitLinkAddData");
    }
    check(api_.nvJitLinkComplete(handle), "nvJitLinkComplete");
    return options.ptx.value_or(false)
               ? text(api_.nvJitLinkGetLinkedPtxSize, api_.nvJitLinkGetLinkedPtx)
               : bytes(api_.nvJitLinkGetLinkedCubinSize, api_.nvJitLinkGetLinkedCubin);
  }

  std::string lto_ir() const {
    return bytes(api_.nvJitLinkGetLinkedLTOIRSize, api_.nvJitLinkGetLinkedLTOIR);
  }
  std::string error_log() const {
    return text(api_.nvJitLinkGetErrorLogSize, api_.nvJitLinkGetErrorLog);
  }
  std::string info_log() const {
    return text(api_.nvJitLinkGetInfoLogSize, api_.nvJitLinkGetInfoLog);
  }

  nvJitLinkHandle handle = nullptr;

 private:
  template <class GetSize, class Get>
  std::string bytes(GetSize get_size, Get get) const {
    std::size_t size = 0;
    if (!handle || get_size(handle, &size) != NVJITLINK_SUCCESS || size == 0) return {};
    std::string result(size, '\0');
    return get(handle, result.data()) == NVJITLINK_SUCCESS ? result : std::string{};
  }

  template <class GetSize, class Get>
  std::string text(GetSize get_size, Get get) const {
    return bytes(get_size, get).c_str();  // NOLINT(readability-redundant-string-cstr): to the NUL
  }

  void check(nvJitLinkResult status, const char* call) {
    if (status == NVJITLINK_SUCCESS) return;
    has_failed_ = true;
    const std::string log = error_log();
    throw CompileError(fmt::format("{} did not link: {} failed with {}\n{}{}", name_, call,
                                   name_of(status), log, advice_on_target(log)),
                       {ErrorDomain::NvJitLink, status, call, log});
  }

  const NvJitLink& api_ = nvjitlink();
  std::string name_;
  // nvJitLink keeps pointers to strings that it is given, and reads them as it completes.
  std::vector<std::string> flags_;
  std::deque<std::string> labels_;
  bool has_failed_ = false;
};

namespace {

void require_lto_ir_output() {
  const NvJitLink& api = nvjitlink();
  if (api.version >= kLinksToLtoIr) return;
  fail<UnavailableError>("linking to ltoir needs nvJitLink {} or later, and {} is {}",
                         cuda_version_text(kLinksToLtoIr), api.path.native(),
                         cuda_version_text(api.version));
}

LinkerOptions options_for(CodeType target, LinkerOptions options,
                          const std::vector<ObjectCode>& inputs) {
  if (target != CodeType::Cubin && target != CodeType::Ptx && target != CodeType::LtoIr) {
    fail<ValueError>("Unsupported target type \"{}\": a link gives cubin, ptx or ltoir",
                     to_string(target));
  }
  if (options.ptx.value_or(target == CodeType::Ptx) != (target == CodeType::Ptx)) {
    fail<ValueError>("the option ptx={} contradicts the {} target", *options.ptx,
                     to_string(target));
  }
  // Stopping at PTX makes nvJitLink refuse an input with no LTO-IR, which it would silently drop.
  options.ptx = target != CodeType::Cubin;
  if (target == CodeType::LtoIr) {
    require_lto_ir_output();
    options.incremental.reset();  // Such a link always is, and the flag conflicts with -ptx.
  }
  if (!options.link_time_optimization &&
      std::ranges::count(inputs, CodeType::LtoIr, &ObjectCode::type) > 0) {
    options.link_time_optimization = true;
  }
  if (*options.ptx && !options.link_time_optimization.value_or(false)) {
    fail<ValueError>("only link-time optimisation of LTO-IR can give {}", to_string(target));
  }
  if (should_embed_ptx() && !options.debug.value_or(false)) options.lineinfo = true;
  return options;
}

/// The kernels that survived the link, with what the inputs knew of each.
std::vector<Signature> linked_signatures(const std::string& linked,
                                         const std::vector<ObjectCode>& inputs) {
  std::unordered_multimap<std::string_view, const Signature*> known;
  for (const ObjectCode& input : inputs) {
    for (const Signature& signature : input.signatures())
      known.emplace(signature.symbol, &signature);
  }
  std::vector<Signature> signatures = signatures_in(CodeType::Cubin, linked, "the linked code");
  for (Signature& signature : signatures) {
    // Two inputs may each have a static kernel of one name, and then neither is known to be it.
    const auto [first, last] = known.equal_range(signature.symbol);
    const auto is_as_first = [&, &one = first](const auto& each) {
      return *each.second == *one->second;
    };
    if (first != last && std::all_of(first, last, is_as_first))
      adopt_types(signature, *first->second);
  }
  return signatures;
}

/// Code for a target such as sm_90a can be built for no other.
std::string default_arch_for(const std::vector<ObjectCode>& inputs) {
  for (const ObjectCode& input : inputs) {
    if (std::string arch = input.arch(); is_specific_arch(arch)) return arch;
  }
  return arch_or_current("");
}

}  // namespace

struct LinkerState {
  static constexpr const char* kKind = "Linker";

  std::shared_ptr<LinkRun> last_run() {
    const std::lock_guard lock{mutex};
    return last;
  }

  std::vector<ObjectCode> inputs;
  LinkerOptions options;
  std::mutex mutex;
  std::shared_ptr<LinkRun> last;
};

}  // namespace detail

using detail::state_of;

Linker::Linker(std::vector<ObjectCode> inputs, LinkerOptions options)
    : Handle(std::make_shared<detail::LinkerState>()) {
  if (inputs.empty()) throw ValueError("At least one ObjectCode object must be provided");
  for (const ObjectCode& input : inputs) state_of(input);
  if (options.name.empty()) options.name = "<default linker>";
  if (options.arch.empty()) options.arch = detail::default_arch_for(inputs);
  state_->inputs = std::move(inputs);
  state_->options = std::move(options);
}

ObjectCode Linker::link(CodeType target) const {
  detail::LinkerState& state = state_of(*this);
  const LinkerOptions options = detail::options_for(target, state.options, state.inputs);
  const auto run = std::make_shared<detail::LinkRun>();
  const auto publish = [&] {
    const std::lock_guard lock{state.mutex};
    state.last = run;
  };

  detail::CodeContents contents{.type = target, .name = options.name};
  try {
    contents.code = run->link(state.inputs, options);
  } catch (const CompileError&) {
    publish();
    throw;
  }
  publish();
  contents.signatures = detail::linked_signatures(contents.code, state.inputs);
  if (target == CodeType::LtoIr) contents.code = run->lto_ir();
  if (contents.code.empty()) {
    throw CompileError(fmt::format("{} did not link: nvJitLink gave no {}\n{}", options.name,
                                   to_string(target), run->error_log()),
                       {ErrorDomain::NvJitLink});
  }

  for (const ObjectCode& input : state.inputs) {
    contents.symbol_mapping.insert(input.symbol_mapping().begin(), input.symbol_mapping().end());
  }
  return make_object_code(std::move(contents), run->info_log());
}

std::string Linker::error_log() const {
  const auto run = state_of(*this).last_run();
  return run ? run->error_log() : "";
}

std::string Linker::info_log() const {
  const auto run = state_of(*this).last_run();
  return run ? run->info_log() : "";
}

nvJitLink* Linker::handle() const {
  if (!state_) return nullptr;
  const std::lock_guard lock{state_->mutex};
  if (!state_->last) {
    const auto run = std::make_shared<detail::LinkRun>();
    run->start(state_->options);
    state_->last = run;
  }
  return state_->last->handle;
}

}  // namespace cupola
