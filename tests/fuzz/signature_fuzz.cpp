// The library's own reading of foreign PTX, cubins and fatbins, which happens before any driver
// sees them.

#include <elf.h>

#include <cupola/cupola.hpp>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes{reinterpret_cast<const char*>(data), size};
  for (const auto type : {cupola::CodeType::Ptx, cupola::CodeType::Cubin}) {
    try {
      const auto code = cupola::ObjectCode::from_bytes(type, bytes);
      code.arch();
      for (const cupola::Signature& signature : code.signatures()) signature.describe();
      if (bytes.starts_with(ELFMAG)) code.resources();  // PTX would be assembled.
    } catch (const cupola::FormatError&) {
      continue;
    }
  }
  return 0;
}
