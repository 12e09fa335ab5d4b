#include <cupola/launch/module.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "launch/module/build.hpp"

namespace cupola {
namespace detail {

struct FunctionState {
  static constexpr const char* kKind = "Function";

  /// What calls with one list of types on one device run. Never changed once it is published, so
  /// a launch takes no lock.
  struct Choice {
    bool suits(Arguments arguments, int on) const {
      return on == device &&
             (!types || std::ranges::equal(*types, arguments.list, {}, {}, ArgumentType::of));
    }

    int device;
    /// Empty for a plain kernel.
    std::optional<std::vector<ArgumentType>> types;
    Kernel kernel;
    std::unique_ptr<const Choice> older;
  };

  FunctionState(ModuleState& owner, std::string_view own_name) : module(owner), name(own_name) {}
  ~FunctionState() { delete newest.load(); }

  const Kernel* find(Arguments arguments, int device) const {
    for (const Choice* choice = newest.load(std::memory_order_acquire); choice;
         choice = choice->older.get()) {
      if (choice->suits(arguments, device)) return &choice->kernel;
    }
    return nullptr;
  }

  ModuleState& module;
  std::string name;
  std::atomic<const Choice*> newest{nullptr};
};

struct ModuleState {
  static constexpr const char* kKind = "Module";

  /// Needs the mutex. With no device, the current one's if the target depends on that.
  ModuleBuild& build_for(std::optional<Device> device) {
    if (!program) return builds.begin()->second;
    std::string arch = options.compile.arch;
    if (arch.empty()) arch = own_target(device ? *device : Device::current());
    if (const auto found = builds.find(arch); found != builds.end()) return found->second;
    ModuleOptions targeted = options;
    targeted.compile.arch = arch;
    return builds.try_emplace(arch, *program, std::move(targeted)).first->second;
  }

  std::optional<Program> program;
  ModuleOptions options{.cache = nullptr};

  std::mutex mutex;
  std::map<std::string, ModuleBuild> builds;
  std::map<std::string, std::unique_ptr<FunctionState>, std::less<>> functions;
};

namespace {

[[gnu::noinline]] const Kernel& choose_kernel(FunctionState& function, Arguments arguments,
                                              Device device) {
  const std::lock_guard lock{function.module.mutex};
  if (const Kernel* known = function.find(arguments, device.id())) return *known;
  ModuleBuild& build = function.module.build_for(device);
  std::optional<Kernel> kernel = build.plain_kernel(function.name);
  std::optional<std::vector<ArgumentType>> types;
  if (!kernel) {
    kernel = build.kernel_for(function.name, arguments);
    std::ranges::transform(arguments.list, std::back_inserter(types.emplace()), ArgumentType::of);
  }
  const auto* choice =
      new FunctionState::Choice{device.id(), std::move(types), std::move(*kernel),
                                std::unique_ptr<const FunctionState::Choice>{function.newest}};
  function.newest.store(choice, std::memory_order_release);
  return choice->kernel;
}

/// Then a launch need not find out which of them it is for.
bool are_all_devices_alike() {
  static const bool are_alike = [] {
    const std::vector<Device> all = Device::all();
    return std::ranges::all_of(all, [&](Device each) { return each.arch() == all[0].arch(); });
  }();
  return are_alike;
}

}  // namespace
}  // namespace detail

using detail::state_of;

const std::string& Function::name() const { return state_of(*this).name; }

const Kernel& Function::kernel_for(Arguments arguments, Device device) const {
  detail::FunctionState& state = state_of(*this);
  const Kernel* known = state.find(arguments, device.id());
  return known ? *known : detail::choose_kernel(state, arguments, device);
}

Module::Module(Program program, ModuleOptions options)
    : Handle(std::make_shared<detail::ModuleState>()) {
  if (options.compile.compiler.empty()) options.compile.compiler = "auto";
  // Templates are compiled later, when the working folder may have changed.
  for (std::string& folder : options.compile.include_path)
    folder = std::filesystem::absolute(folder);
  state_->program = std::move(program);
  state_->options = std::move(options);
  state_->build_for({});
}

Module::Module(std::string source, ModuleOptions options)
    : Module(Program{std::move(source)}, std::move(options)) {}

Module::Module(const ObjectCode& code) : Handle(std::make_shared<detail::ModuleState>()) {
  code.signatures();  // Damaged code is refused now.
  state_->builds.try_emplace("", code);
}

Module Module::from_file(const std::filesystem::path& path, ModuleOptions options) {
  if (!ObjectCode::is_compiled(path)) {
    Program program = Program::from_file(path);
    if (options.compile.name.empty()) options.compile.name = absolute(path);
    return {std::move(program), std::move(options)};
  }
  options.compile.name.clear();
  if (!to_flags(options.compile).empty() || !options.instantiate.empty()) {
    detail::fail<ValueError>("{} is compiled already, so compile options do not apply",
                             path.native());
  }
  return Module{ObjectCode::open(path)};
}

Function Module::operator[](std::string_view name) const {
  detail::ModuleState& state = state_of(*this);
  const std::lock_guard lock{state.mutex};
  auto& function = state.functions[std::string{name}];
  if (!function) function = std::make_unique<detail::FunctionState>(state, name);
  return detail::Access::wrap<Function>(
      std::shared_ptr<detail::FunctionState>{state_, function.get()});
}

bool Module::may_have(std::string_view name) const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->builds.begin()->second.may_have(name);
}

Kernel Module::kernel(std::string_view name, Device device) const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->build_for(device).kernel(std::string{name});
}

Buffer Module::global(std::string_view name, Device device) const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->build_for(device).global(name, device);
}

ObjectCode Module::code(std::optional<Device> device) const {
  const std::lock_guard lock{state_of(*this).mutex};
  return state_->build_for(device).code();
}

LaunchConfig cover(std::span<const std::size_t> counts, std::optional<Dim3> given_block) {
  constexpr Dim3 kBlocks[] = {{256}, {32, 8}, {8, 8, 4}};
  if (counts.empty() || counts.size() > 3) throw ValueError("a launch covers 1 to 3 dimensions");
  const Dim3 block = given_block.value_or(kBlocks[counts.size() - 1]);
  const std::uint32_t threads[] = {block.x, block.y, block.z};
  std::uint32_t blocks[] = {1, 1, 1};
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    blocks[axis] = counts[axis] == 0 ? 0 : LaunchConfig::cover(counts[axis], threads[axis]).grid.x;
  }
  return {.grid = {blocks[0], blocks[1], blocks[2]}, .block = block};
}

[[gnu::hot]] void launch(const Stream& stream, const LaunchConfig& config, const Function& function,
                         Arguments arguments) {
  if (config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0) return;
  detail::FunctionState& state = state_of(function);
  const int device =
      detail::are_all_devices_alike() ? 0 : detail::device_of_launch(stream, arguments);
  const Kernel* kernel = state.find(arguments, device);
  launch(stream, config, kernel ? *kernel : detail::choose_kernel(state, arguments, Device{device}),
         arguments);
}

}  // namespace cupola
