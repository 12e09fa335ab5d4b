#include "code/signature/type_probe.hpp"

#include <algorithm>
#include <set>

#include "code/compile/source_text.hpp"
#include "code/signature/type_names.hpp"
#include "core/failure.hpp"

namespace cupola::detail {
namespace {

// C++11, and every name is reserved, so that no macro of the user's can change it. nvcc defines
// whatever is named, so there `types` is a variable, which is taken out of the PTX again.
constexpr std::string_view kProbeTools = R"(
#ifdef __CUDACC_RTC__
template <class> __global__ void __cupola_types();
#else
template <class> __device__ char __cupola_types;
#endif
template <class... __A> __host__ __device__ constexpr auto __cupola_one(void (*__k)(__A...))
    -> void (*)(__A...) { return __k; }
)";

constexpr std::string_view kPickOne = R"(
template <unsigned, class> struct __cupola_nth { typedef void (*__type)(); };
template <class __H, class... __A> struct __cupola_nth<0, void (*)(__H, __A...)> {
  typedef void (*__type)(__H);
};
template <unsigned __n, class __H, class... __A> struct __cupola_nth<__n, void (*)(__H, __A...)>
    : __cupola_nth<__n - 1, void (*)(__A...)> {};
)";

// The empty pack delays the call, so that a name that is no single kernel selects the other
// overload.
constexpr std::string_view kFinder = R"(
template <class... __D> __host__ __device__ constexpr auto __cupola_find{0}(int, __D... __d)
    -> decltype(__cupola_one({1}, __d...)) {{ return __cupola_one({1}, __d...); }}
template <class... __D> __host__ __device__ constexpr auto __cupola_find{0}(long)
    -> decltype(&__cupola_types<void>) {{ return &__cupola_types<void>; }}
)";

bool is_identifier(std::string_view text) {
  return !text.empty() && (text[0] < '0' || text[0] > '9') &&
         std::ranges::all_of(text, is_word_character);
}

/// From the symbol of `types<void (*)(A, B)>`.
std::optional<std::vector<std::string>> types_in_answer(const std::string& symbol) {
  constexpr std::string_view kStart = "__cupola_types<void (*)";
  const std::string text = demangle(symbol);
  const std::size_t start = text.find(kStart);
  if (start == text.npos) return std::nullopt;
  const std::size_t open = start + kStart.size();
  const std::size_t close = text.rfind(')', text.rfind('>'));
  const auto types = split_parameters(std::string_view{text}.substr(open + 1, close - open - 1));
  return std::vector<std::string>(types.begin(), types.end());
}

}  // namespace

void TypeProbe::ask(std::string kernel) { ask_one_by_one(std::move(kernel), 0); }

void TypeProbe::ask_one_by_one(std::string kernel, std::size_t parameter_count) {
  if (std::ranges::count(questions_, kernel, &Question::kernel) > 0) return;
  questions_.push_back({std::move(kernel), parameter_count});
}

std::string TypeProbe::epilogue() const {
  if (is_empty()) return {};
  // Each plain name gets a harmless overload, so that it exists even if `#if` took its kernel away.
  std::string text = "\n\n#line 1 \"__cupola_probe\"\nnamespace __cupola_absent { struct __none;\n";
  for (const Question& question : questions_) {
    if (!is_identifier(question.kernel)) continue;
    text += fmt::format("#ifndef {0}\n__device__ int {0}(__none&);\n#endif\n", question.kernel);
  }
  text += "}\n" + open_own_namespace(code_) + "using namespace __cupola_absent;";
  text += kProbeTools;
  if (std::ranges::any_of(questions_, &Question::parameter_count)) text += kPickOne;
  for (std::size_t i = 0; i < questions_.size(); ++i) {
    text += fmt::format(kFinder, i, questions_[i].kernel);
  }
  return text + "}\n";
}

std::vector<std::string> TypeProbe::expressions() const {
  std::vector<std::string> all;
  for (std::size_t i = 0; i < questions_.size(); ++i) {
    const std::string kernel = fmt::format("__cupola_::__cupola_find{}(0)", i);
    all.push_back(kernel);
    if (questions_[i].parameter_count == 0) {
      all.push_back(fmt::format("&__cupola_::__cupola_types<decltype({})>", kernel));
    }
    for (std::size_t n = 0; n < questions_[i].parameter_count; ++n) {
      all.push_back(fmt::format(
          "&__cupola_::__cupola_types<__cupola_::__cupola_nth<{}, decltype({})>::__type>", n,
          kernel));
    }
  }
  return all;
}

std::vector<TypeProbe::Answer> TypeProbe::answers(std::span<const std::string> symbols) const {
  std::vector<Answer> all;
  const std::string* next = symbols.data();
  for (const Question& question : questions_) {
    Answer& answer = all.emplace_back(Answer{question.kernel, *next++, {}});
    if (question.parameter_count == 0) {
      answer.types = types_in_answer(*next++).value_or(answer.types);
    }
    for (std::size_t n = 0; n < question.parameter_count; ++n) {
      const auto one = types_in_answer(*next++);
      answer.types.push_back(one && !one->empty() ? one->front() : "");
    }
  }
  return all;
}

std::vector<std::string> likely_kernel_names(std::string_view code) {
  std::vector<std::string> names;
  for (std::size_t at = 0; (at = find_word(code, "__global__", at)) != code.npos;) {
    std::string_view head = code.substr(at, code.find_first_of("{;#", at) - at);
    at += head.size();
    for (int depth = 0; !head.empty();) {
      const std::string_view word = take_word(head);
      head = trimmed(head);
      if (depth == 0 && head.starts_with('(') && is_identifier(word) && !word.starts_with("__")) {
        names.emplace_back(word);
      }
      if (head.empty() || is_word_character(head[0])) continue;
      depth += (head[0] == '(') - (head[0] == ')');
      head.remove_prefix(1);
    }
  }
  return names;
}

std::string open_own_namespace(std::string_view code) {
  // For each open brace, the namespaces that it lies in.
  std::vector<std::vector<std::string_view>> scopes{{}};
  std::set<std::vector<std::string_view>> paths;
  for (std::string_view rest = code; !rest.empty();) {
    const std::string_view word = take_word(rest);
    if (word == "namespace") {
      std::vector<std::string_view> path = scopes.back();
      do {
        path.push_back(take_word(rest));
      } while ((rest = trimmed(rest)).starts_with("::") && !(rest = rest.substr(2)).empty());
      if (!rest.starts_with('{') || !std::ranges::all_of(path, is_identifier)) continue;
      rest.remove_prefix(1);
      paths.insert(scopes.emplace_back(std::move(path)));
    } else if (word.empty() && !rest.empty()) {
      if (rest[0] == '{') scopes.push_back(scopes.back());
      if (rest[0] == '}' && scopes.size() > 1) scopes.pop_back();
      rest.remove_prefix(1);
    }
  }
  // Each is opened first, so that it exists even if `#if` took it away.
  std::string opened;
  std::string used;
  for (const auto& path : paths) {
    for (const std::string_view name : path) opened += fmt::format("namespace {} {{ ", name);
    opened.append(path.size(), '}') += '\n';
    used += fmt::format("using namespace ::{};\n", join(path, "::"));
  }
  return opened + "namespace __cupola_ {\n" + used;
}

std::string as_expression(std::string name) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(kUnnamed, at)) != name.npos;) {
    name.erase(at, kUnnamed.size());
  }
  if (name.starts_with("_INTERNAL_")) name.erase(0, name.find("::") + 2);
  return without_version(std::move(name));
}

}  // namespace cupola::detail
