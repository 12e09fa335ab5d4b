#include <cxxabi.h>

#include <csetjmp>
#include <cstdlib>
#include <memory>

#include "code/signature/type_names.hpp"

#ifdef CUPOLA_HAS_DEMANGLE_CALLBACK
extern "C" int __gcclibcxx_demangle_callback(const char* symbol,
                                             void (*append)(const char*, std::size_t, void*),
                                             void* state);
#endif

namespace cupola::detail {
namespace {

constexpr std::size_t kLongestSymbol = 4096;  // The demangler recurses.

#ifdef CUPOLA_HAS_DEMANGLE_CALLBACK

/// A symbol refers to its own earlier parts, so 300 bytes of it can stand for gigabytes of text.
/// This form of the demangler keeps all its state on the stack, and so can be left half-way.
bool demangle_into(std::string& text, const char* symbol) {
  constexpr std::size_t kLongestName = 1 << 16;
  struct Output {
    std::string& text;
    std::jmp_buf too_long;
  } output{text, {}};
  const auto append = [](const char* piece, std::size_t size, void* state) {
    auto& to = *static_cast<Output*>(state);
    if (to.text.append(piece, size).size() > kLongestName) std::longjmp(to.too_long, 1);
  };
  if (setjmp(output.too_long) != 0) return false;
  return __gcclibcxx_demangle_callback(symbol, append, &output) == 0;
}

#else

bool demangle_into(std::string& text, const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> result{
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free};
  if (result) text = result.get();
  return result != nullptr;
}

#endif

}  // namespace

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestSymbol) return symbol;
  std::string text;
  return demangle_into(text, symbol.c_str()) ? text : symbol;
}

}  // namespace cupola::detail
