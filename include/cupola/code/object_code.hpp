#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/kernel.hpp>
#include <cupola/memory/buffer.hpp>

struct CUlib_st;
struct CUmod_st;

namespace cupola {

namespace detail {
struct ObjectCodeState;
}

/// Only the first three can be launched; the rest are for a `Linker`.
enum class CodeType : std::uint8_t {
  // Stored in files: add at the end only.
  Cubin,
  Ptx,
  Fatbin,
  LtoIr,
  Object,
  Library,
};

/// "cubin", "ptx", "fatbin", "ltoir", "object" or "library".
std::string_view to_string(CodeType type);
/// The reverse. Throws `ValueError`.
CodeType parse_code_type(std::string_view name);

/// From name expressions, such as "scale<float>", to the symbols they stand for.
using SymbolMapping = std::map<std::string, std::string, std::less<>>;

struct ObjectCodeOptions {
  std::string name{};
  SymbolMapping symbol_mapping{};
};

/// What a kernel's machine code takes of a multiprocessor.
struct KernelResources {
  std::string symbol;
  /// For each thread.
  std::size_t registers = 0;
  /// Each thread's local memory, for arrays and for spilled registers.
  std::size_t stack_bytes = 0;
  /// The instructions that store or reload a spilled register.
  std::size_t spill_instructions = 0;
  /// Static shared memory, for each block.
  std::size_t shared_bytes = 0;
};

/// Compiled code. It reaches the driver only when a kernel or a global is first asked for.
///
/// Unloading waits for the whole device, so code that is no longer held is unloaded at the next
/// moment that waits anyway: a load, `Device::sync` or `collect`.
class ObjectCode : public Handle<detail::ObjectCodeState> {
 public:
  /// The code is checked when it is first used. A file is read at once.
  static ObjectCode from_bytes(CodeType type, std::string code, ObjectCodeOptions options = {});
  static ObjectCode from_file(CodeType type, std::filesystem::path path,
                              ObjectCodeOptions options = {});

  /// The code, its name, symbol mapping and signatures, versioned and checksummed.
  /// Using deserialized code runs it: take it only from those you trust.
  std::string serialize() const;
  static ObjectCode deserialize(std::string_view bytes);
  /// Writes what `serialize` gives. A failed save leaves an existing file as it was.
  void save(const std::filesystem::path& path) const;
  static ObjectCode load(const std::filesystem::path& path);
  /// Reads a saved file, a cubin, a fatbin or PTX, telling them apart by their contents.
  static ObjectCode open(const std::filesystem::path& path);
  /// Whether a file's name or first bytes say that it is for `open`, rather than source.
  static bool is_compiled(const std::filesystem::path& path);

  CodeType type() const;
  const std::string& name() const;
  const SymbolMapping& symbol_mapping() const;
  std::string_view code() const;
  /// Empty unless the code was made from a path.
  const std::filesystem::path& path() const;
  /// The target, such as "sm_90" or "sm_90a", where the code says so; otherwise empty.
  std::string arch() const;
  /// The signatures known without the driver: none for others' LTO-IR, objects and libraries.
  const std::vector<Signature>& signatures() const;
  /// Needs no driver. PTX is assembled for its own target to find out, and a fatbin answers for its
  /// first cubin. Empty for code that is still to be linked.
  std::vector<KernelResources> resources() const;
  /// The compiler's warnings and remarks. They are not serialized.
  const std::string& log() const;

  /// By name expression, by symbol, or by its C++ name if only one kernel has that.
  Kernel kernel(std::string_view name) const;
  /// For code that does not say its types: `signature` is a list such as "float, float*, int".
  Kernel kernel(std::string_view name, std::string_view signature) const;
  std::vector<Kernel> kernels() const;
  /// The memory of a `__device__` or `__constant__` variable on `device`.
  Buffer global(std::string_view name, Device device = Device::current()) const;

  /// Loads the code.
  CUlib_st* handle() const;
  /// Its `CUmodule` on one device, for the driver's calls that take no library.
  CUmod_st* module_on(Device device) const;

  /// Each deserialized copy has globals of its own, so it does not equal its original.
  friend bool operator==(const ObjectCode& a, const ObjectCode& b) noexcept {
    return a.identity() == b.identity();
  }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
