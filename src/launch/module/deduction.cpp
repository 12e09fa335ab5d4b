#include "launch/module/deduction.hpp"

#include <algorithm>

#include "code/compile/source_text.hpp"
#include "code/signature/type_probe.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

using ArgumentKind = ArgumentType::Kind;

constexpr std::size_t kMostCalls = 400;
constexpr std::string_view kAnyStruct = "__cupola_struct";
constexpr std::string_view kChoiceMark = "__cupola_chose_";

// The empty pack delays each call, so that one that does not compile selects the other overload.
// Only the calls before the first that compiles are ever instantiated.
constexpr std::string_view kAttempt = R"(
template <class... __D> __device__ __forceinline__ auto __cupola_try{0}(void* __p, int, __D... __d)
    -> decltype({2}) {{ asm volatile("// __cupola_chose_{0};"); {2}; }}
template <class... __D> __device__ __forceinline__ void __cupola_try{0}(void* __p, long) {{
  __cupola_try{1}<__D...>(__p, 0);
}}
)";

/// Of none, one and two items, as far as `most` allows, and then the whole.
std::vector<std::vector<std::size_t>> small_subsets(const std::vector<std::size_t>& items,
                                                    std::size_t most) {
  std::vector<std::vector<std::size_t>> subsets{{}};
  for (std::size_t i = 0; most >= 1 && i < items.size(); ++i) subsets.push_back({items[i]});
  for (std::size_t i = 0; most >= 2 && i < items.size(); ++i) {
    for (std::size_t j = i + 1; j < items.size(); ++j) subsets.push_back({items[i], items[j]});
  }
  if (items.size() > most) subsets.push_back(items);
  return subsets;
}

std::string cxx_name_of(ArgumentType type) { return std::string{info_of(type.dtype).cxx_name}; }

}  // namespace

Deduction::Deduction(std::string_view code, std::string name, std::vector<ArgumentType> types)
    : code_(code),
      name_(std::move(name)),
      types_(std::move(types)),
      arrays_(places_of(ArgumentKind::Memory)) {
  // One type may have to hold several plain numbers, so the widest is offered first.
  numbers_ = places_of(ArgumentKind::Number);
  Places plain = places_of(ArgumentKind::PlainNumber);
  std::ranges::stable_sort(plain, std::greater{}, [&](std::size_t i) {
    return std::pair{!is_integer(types_[i].dtype), size_of(types_[i].dtype)};
  });
  numbers_.insert(numbers_.end(), plain.begin(), plain.end());

  const auto as_pointers = [&](const Places& typed) {
    Call call(types_.size());
    for (const std::size_t i : typed) call[i] = cxx_name_of(types_[i]) + '*';
    return call;
  };
  add_calls(as_pointers(arrays_), 2);
  if (code.find("span") != code.npos) add_calls_with_views();
  // A parameter may take an array that C++ would refuse, as `float4*` or `int64_t*` does.
  for (const Places& left_out : small_subsets(arrays_, 2)) {
    Places typed;
    std::ranges::set_difference(arrays_, left_out, std::back_inserter(typed));
    add_calls(as_pointers(typed), 0);
  }
  for (const Places& typed : small_subsets(arrays_, 2)) add_calls(as_pointers(typed), 1);
  // `{}` does not suit a struct that has a constructor.
  Call with_structs = as_pointers(arrays_);
  for (const std::size_t i : places_of(ArgumentKind::Struct)) with_structs[i] = kAnyStruct;
  add_calls(with_structs, 1);
}

Deduction::Places Deduction::places_of(ArgumentKind kind) const {
  Places places;
  for (std::size_t i = 0; i < types_.size(); ++i) {
    if (types_[i].kind == kind) places.push_back(i);
  }
  return places;
}

void Deduction::add_calls(const Call& memory, std::size_t most_numbers) {
  for (const Places& typed : small_subsets(numbers_, most_numbers)) {
    Call call = memory;
    for (const std::size_t i : typed) call[i] = cxx_name_of(types_[i]);
    if (calls_.size() < kMostCalls && std::ranges::count(calls_, call) == 0)
      calls_.push_back(std::move(call));
  }
}

/// Deduction makes no conversions, so each likely spelling of a view is tried.
void Deduction::add_calls_with_views() {
  std::vector<std::string> forms;
  if (find_word(code_, "span") != code_.npos) forms.emplace_back("::cuda::std::span<{0}>");
  if (find_word(code_, "mdspan") != code_.npos) {
    for (const char* layout : {"stride", "right", "left"}) {
      for (const char* index : {"long", "int", "unsigned long", "long long", "unsigned"}) {
        forms.push_back(fmt::format(
            "::cuda::std::mdspan<{{0}}, ::cuda::std::dextents<{}, {{1}}>, ::cuda::std::layout_{}>",
            index, layout));
      }
    }
  }
  const auto add = [&](const std::string& form, const Places& typed, const Places& writable) {
    Call call(types_.size());
    for (const std::size_t i : typed) {
      const std::string element =
          (std::ranges::count(writable, i) > 0 ? "" : "const ") + cxx_name_of(types_[i]);
      call[i] = fmt::format(fmt::runtime(form), element, types_[i].rank);
    }
    if (std::ranges::count(calls_, call) == 0) calls_.push_back(std::move(call));
  };
  for (const std::string& form : forms) {
    for (const Places& writable : small_subsets(arrays_, 1)) add(form, arrays_, writable);
  }
  for (const std::string& form : forms) {
    for (const std::size_t i : arrays_) add(form, {i}, {i}), add(form, {i}, {});
  }
}

std::string Deduction::launch_of(const Call& call) const {
  std::string text = name_ + " <<<1, 1>>>(";
  for (const std::string& type : call)
    text += type.empty() ? "{}, " : fmt::format("*({}*)__p, ", type);
  return text + "__d...)";
}

std::string Deduction::wrap(const std::string& functions) const {
  return fmt::format(
      "\n\n{}#line 1 \"the call\"\n{}"
      "struct __cupola_struct {{ template <class __T> __device__ operator __T() const {{ return "
      "*(__T*)this; }} }};\n{}"
      "extern \"C\" __global__ void __cupola_call(void* __p) {{ __cupola_try0<>(__p, 0); }}\n}}\n",
      includes_for(functions), open_own_namespace(code_), functions);
}

std::string Deduction::epilogue() const {
  std::string functions = fmt::format(
      "template <class...> __device__ void __cupola_try{}(void*, long) {{}}\n", calls_.size());
  for (std::size_t i = calls_.size(); i-- > 0;)
    functions += fmt::format(kAttempt, i, i + 1, launch_of(calls_[i]));
  return wrap(functions);
}

std::string Deduction::failing_epilogue() const {
  return wrap(
      fmt::format("template <class... __D> __device__ void __cupola_try0(void* __p, int, __D... "
                  "__d) {{\n{};\n}}\n",
                  launch_of(calls_[0])));
}

const Signature* Deduction::answer_in(const ObjectCode& ptx) const {
  std::string_view body = ptx.code();
  const std::size_t mark = body.find(kChoiceMark);
  if (mark == body.npos) return nullptr;
  const std::size_t start = body.rfind("\n{", mark);
  body = body.substr(start, body.find("\n}\n", mark) - start);
  const auto found = std::ranges::find_if(ptx.signatures(), [&](const Signature& each) {
    return find_word(body, each.symbol) != body.npos && each.symbol.find(kAnyStruct) == body.npos;
  });
  return found == ptx.signatures().end() ? nullptr : &*found;
}

void Deduction::require_known_pointees(const ObjectCode& ptx, const Signature& chosen) const {
  const std::string_view text = ptx.code();
  const Call& call =
      calls_.at(std::strtoul(&text[text.find(kChoiceMark) + kChoiceMark.size()], nullptr, 10));
  for (std::size_t i = 0; i < std::min(types_.size(), chosen.parameters.size()); ++i) {
    const Parameter& to = chosen.parameters[i];
    const bool is_memory = to.kind == Parameter::Kind::Pointer || to.kind == Parameter::Kind::View;
    if (!is_memory || types_[i].kind == ArgumentKind::Memory ||
        types_[i].kind == ArgumentKind::Untyped || types_[i].kind == ArgumentKind::Struct)
      continue;
    for (const std::size_t number : places_of(ArgumentKind::PlainNumber)) {
      if (call[number].empty() || types_[number].dtype != to.dtype) continue;
      fail<TypeError>(
          "{0}: argument {1} has no element type, so the template's cannot be known: pass a typed "
          "array, or name the type, as in \"{0}<float>\"",
          name_, i + 1);
    }
  }
}

std::string includes_for(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kHeaders[] = {
      {"__half", "cuda_fp16.h"},
      {"__nv_bfloat16", "cuda_bf16.h"},
      {"__nv_fp8", "cuda_fp8.h"},
      {"cuda::std::complex", "cuda/std/complex"},
      {"cuda::std::span", "cuda/std/span"},
      {"cuda::std::mdspan", "cuda/std/mdspan"}};
  std::string includes;
  for (const auto& [type, header] : kHeaders) {
    if (text.find(type) != text.npos) includes += fmt::format("#include <{}>\n", header);
  }
  return includes;
}

}  // namespace cupola::detail
