#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include <cupola/code/object_code.hpp>

#include "core/bytes.hpp"
#include "core/release.hpp"
#include "device/context_state.hpp"

namespace cupola::detail {

constexpr std::uint64_t kLargestCode = std::uint64_t{1} << 30;

/// Everything that travels with code.
struct CodeContents {
  CodeType type = CodeType::Cubin;
  std::string name;
  std::string code;
  SymbolMapping symbol_mapping;
  std::vector<Signature> signatures;
  /// False only where the code is known to have no state, so that one load can serve twice.
  bool may_have_variables = true;
};

void write_contents(ByteWriter& writer, const CodeContents& contents);
CodeContents read_contents(ByteReader& reader);

struct ObjectCodeState;

struct KernelState {
  static constexpr const char* kKind = "Kernel";

  /// What a launch needs in one context.
  struct InContext {
    unsigned long long context_id;
    CUfunction function;
    std::atomic<std::uint32_t> shared_memory_limit;
  };

  /// The function to launch in `context`, allowed `shmem_size` bytes of dynamic shared memory.
  CUfunction function_in(const ContextState& context, std::size_t shmem_size) {
    const InContext* known = recent_[context.id % recent_.size()].load(std::memory_order_acquire);
    if (known && known->context_id == context.id &&
        shmem_size <= known->shared_memory_limit.load(std::memory_order_acquire)) [[likely]] {
      return known->function;
    }
    return prepare(context, shmem_size);
  }

  /// Follows a change to an attribute of the kernel.
  void forget_limits();

  /// What the driver takes the grid of a launch to count.
  enum class GridUnit : std::uint8_t { NotAsked, Blocks, Clusters };
  std::atomic<GridUnit> grid_unit{GridUnit::NotAsked};
  /// Such a size is not in the code, and so would be missing from a saved graph.
  std::atomic<bool> was_given_cluster_size{false};

  int attribute(CUfunction_attribute which, int device) const;
  void set_attribute(CUfunction_attribute which, int value, int device) const;

  /// Null for a function of a module that was loaded into one context.
  CUkernel handle = nullptr;
  /// What another library's node runs. Its settings are the function's, and not the kernel's.
  CUfunction foreign_function = nullptr;
  Signature signature;
  std::string name;
  /// The code that this state is part of; null for a foreign kernel, which has an owner.
  ObjectCodeState* code = nullptr;
  Owner owner;

 private:
  CUfunction prepare(const ContextState& context, std::size_t shmem_size);

  std::array<std::atomic<const InContext*>, kMostDevices> recent_{};
  std::mutex mutex_;
  std::map<unsigned long long, InContext> by_context_;
};

/// Reads what `known` lacks from the driver.
std::unique_ptr<KernelState> make_kernel_state(CUkernel handle, Signature known);
/// Whether the driver takes arguments of the sizes that the signature gives. This loads the kernel.
bool driver_agrees_on_sizes(const KernelState& kernel);

/// The kernel of a node that Cupola did not make.
Kernel kernel_of_node(CUkernel handle, CUfunction function);

struct ObjectCodeState final : Releasable {
  static constexpr const char* kKind = "ObjectCode";

  bool free() override;

  /// With the signatures that foreign code reveals.
  const CodeContents& completed();
  /// Loads on first use.
  CUlibrary library();
  /// For errors: its name, its path, or "the code".
  std::string label() const;
  /// Throws the error for a failure to load this code, with the cause where it can be told.
  [[noreturn]] void fail_to_load(CUresult status, const char* call) const;

  CodeContents contents;
  std::filesystem::path path;
  std::string log;

  std::mutex mutex;
  std::atomic<bool> is_complete{true};
  std::atomic<CUlibrary> loaded{nullptr};
  /// Someone has had a raw handle, and may have changed the library or still be using it.
  std::atomic<bool> is_exposed{false};
  std::map<std::string, std::unique_ptr<KernelState>, std::less<>> kernels;
};

ObjectCode make_object_code(CodeContents contents, std::string log = {});

/// Lets `code_with_handle` find this code from now on.
void expose(const std::shared_ptr<ObjectCodeState>& code);
std::optional<ObjectCode> code_with_handle(CUlibrary handle);

}  // namespace cupola::detail
