// The library's own reading of foreign PTX, cubins and fatbins, which happens before any driver
// sees them.

#include <cupola/cupola.hpp>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto type : {cupola::CodeType::Ptx, cupola::CodeType::Cubin}) {
    try {
      const auto code =
          cupola::ObjectCode::from_bytes(type, {reinterpret_cast<const char*>(data), size});
      code.arch();
      for (const cupola::Signature& signature : code.signatures()) signature.describe();
      if (size > 0 && data[0] == 0x7f) code.resources();  // PTX would be assembled.
    } catch (const cupola::FormatError&) {
      continue;
    }
  }
  return 0;
}
