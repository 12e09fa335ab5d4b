#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/program.hpp>
#include <cupola/code/program_cache.hpp>
#include <cupola/launch/launch.hpp>

namespace cupola {

namespace detail {
struct FunctionState;
struct ModuleState;
}  // namespace detail

/// The kernels of one name in a module: a plain kernel, overloads, or a template. A launch picks
/// one by its arguments, as a C++ compiler would, and compiles it if need be.
class Function : public Handle<detail::FunctionState> {
 public:
  const std::string& name() const;
  /// The kernel that a launch with these arguments runs. Throws `TypeError` if none takes them.
  const Kernel& kernel_for(Arguments arguments, Device device = Device::current()) const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

struct ModuleOptions {
  /// By default nvcc takes over where NVRTC cannot, and the target is each GPU's own.
  ProgramOptions compile{};
  /// Templates to compile at once, such as "scale<float>". Kernels share the module's variables
  /// only if they are compiled together.
  std::vector<std::string> instantiate{};
  /// Null for none.
  std::shared_ptr<ProgramCache> cache = default_cache();
  bool uses_precompiled_headers = true;
};

/// A file of kernels, ready to be called.
///
///     auto ops = cupola::Module::from_file("ops.cu");
///     cupola::launch(stream, cupola::LaunchConfig::cover(n), ops["scale"], x, 2.0f, n);
class Module : public Handle<detail::ModuleState> {
 public:
  /// Compiles CUDA C++ for the current device, and for other kinds of GPU when they need it.
  explicit Module(std::string source, ModuleOptions options = {});
  explicit Module(const ObjectCode& code);
  /// CUDA C++, or whatever `ObjectCode::open` reads.
  static Module from_file(const std::filesystem::path& path, ModuleOptions options = {});

  /// `name` may give the first of a template's arguments, as in "gemm<128, 64>".
  Function operator[](std::string_view name) const;
  /// False if no kernel can have that name. A template's is not checked until it is called.
  bool may_have(std::string_view name) const;

  /// By its full name, as in "scale<float>".
  Kernel kernel(std::string_view name, Device device = Device::current()) const;
  /// `kernel<float>("scale")` is `kernel("scale<float>")`. For numbers and CUDA's own types.
  template <class First, class... Rest>
  Kernel kernel(std::string_view name, Device device = Device::current()) const {
    static_assert(((element_of<First>().dtype != DType::Unknown) && ... &&
                   (element_of<Rest>().dtype != DType::Unknown)),
                  "spell other types in the name, as in kernel(\"scale<Point>\")");
    std::string full = std::string{name} + '<' + std::string{device_name_of<First>()};
    ((full += ", " + std::string{device_name_of<Rest>()}), ...);
    return kernel(full + '>', device);
  }

  /// The memory of a `__device__` or `__constant__` variable.
  Buffer global(std::string_view name, Device device = Device::current()) const;
  /// The plain kernels and those of `instantiate`, with their signatures and the compiler's log.
  /// It needs no GPU if the options name a target.
  ObjectCode code(std::optional<Device> device = {}) const;

 private:
  Module(Program program, ModuleOptions options);

  template <class T>
  static constexpr std::string_view device_name_of() {
    return is_complex(dtype_of<T>()) ? info_of(dtype_of<T>()).cxx_name : type_name_of<T>();
  }
};

/// The fewest blocks that give each item of 1 to 3 dimensions a thread; the first is x. The grid is
/// empty if there are no items. By default a block has 256 threads.
LaunchConfig cover(std::span<const std::size_t> counts, std::optional<Dim3> block = {});

/// As for a kernel, but an empty grid does nothing.
void launch(const Stream& stream, const LaunchConfig& config, const Function& function,
            Arguments arguments);

template <class... Args>
void launch(const Stream& stream, const LaunchConfig& config, const Function& function,
            const Args&... args) {
  const std::array<Argument, sizeof...(Args)> list{Argument(args)...};
  launch(stream, config, function, Arguments{list});
}

}  // namespace cupola
