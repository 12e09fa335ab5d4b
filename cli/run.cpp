#include <fmt/core.h>
#include <cupola/tuning.hpp>

#include "commands.hpp"
#include "operands.hpp"
#include "source_options.hpp"
#include "timing.hpp"

namespace cupola::cli {
namespace {

struct RunOptions {
  std::string file;
  std::vector<std::string> operands;
  std::string kernel;
  std::string signature;
  std::string grid;
  std::string block;
  std::string cluster;
  int shared_memory = 0;
  bool cooperative = false;
  int device = 0;
  std::optional<int> repeat;
  bool cold_cache = false;
  bool json = false;
  SourceOptions source;
};

LaunchConfig config_of(const RunOptions& options) {
  if (options.shared_memory < 0) throw ValueError("--shared-memory cannot be negative");
  LaunchConfig config{.grid = parse_dims(options.grid, "--grid"),
                      .block = parse_dims(options.block, "--block"),
                      .shmem_size = static_cast<std::uint32_t>(options.shared_memory),
                      .is_cooperative = options.cooperative};
  if (!options.cluster.empty()) config.cluster = parse_dims(options.cluster, "--cluster");
  return config;
}

Kernel only_kernel(const ObjectCode& code, const std::string& file) {
  const std::vector<Kernel> kernels = code.kernels();
  if (kernels.size() == 1) return kernels[0];
  std::string names;
  for (const Kernel& kernel : kernels) names += "\n  " + kernel.signature().describe();
  throw ValueError(kernels.empty()
                       ? file + " has no plain kernel; for a template, give --kernel NAME"
                       : file + " has several kernels; choose one with --kernel:" + names);
}

Kernel kernel_of(const RunOptions& options, const std::vector<Operand>& operands) {
  const Module module = Module::from_file(options.file, options.source.resolved());
  fmt::print(stderr, "{}", module.code().log());
  std::vector<Argument> arguments;
  arguments.reserve(operands.size());
  for (const Operand& operand : operands) arguments.push_back(operand.argument(true));
  const Kernel kernel = options.kernel.empty() ? only_kernel(module.code(), options.file)
                                               : module[options.kernel].kernel_for({arguments});
  return options.signature.empty()
             ? kernel
             : kernel.code()->kernel(kernel.signature().symbol, options.signature);
}

std::vector<Argument> arguments_of(const std::vector<Operand>& operands, const Kernel& kernel) {
  const std::vector<Parameter>& parameters = kernel.signature().parameters;
  std::vector<Argument> arguments;
  arguments.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    arguments.push_back(operands[i].argument(
        i < parameters.size() && parameters[i].kind != Parameter::Kind::Pointer &&
        (parameters[i].kind == Parameter::Kind::Scalar || parameters[i].size < sizeof(void*))));
  }
  return arguments;
}

int run(const RunOptions& options) {
  if (options.repeat.value_or(1) < 1) throw ValueError("--repeat must be at least 1");
  const LaunchConfig config = config_of(options);
  std::vector<Operand> operands(options.operands.begin(), options.operands.end());
  require_distinct_outputs(operands, options.file);

  const Device device{options.device};
  device.set_current();
  const Stream stream{device};
  for (Operand& operand : operands) operand.upload(stream);
  const Kernel kernel = kernel_of(options, operands);
  // This loads the kernel onto the device, which must not count as its time.
  kernel.occupancy(device).max_active_blocks_per_multiprocessor(1, config.shmem_size);

  const std::vector<Argument> arguments = arguments_of(operands, kernel);
  const Enqueue call = [&](const Stream& on) { launch(on, config, kernel, Arguments{arguments}); };
  const bool is_benchmark = options.repeat.value_or(1) > 1 || options.cold_cache;
  const Enqueue restore = is_benchmark ? restorer_of(operands, stream) : nullptr;
  std::vector<double> times{time_on(stream, [&] { call(stream); })};
  save_outputs(operands, stream);
  if (is_benchmark) {
    times =
        benchmark(stream, call,
                  {.cold_cache = options.cold_cache, .samples = options.repeat, .prepare = restore})
            .samples_us;
    for (double& time : times) time /= 1000;
  }
  report_times("kernel", kernel.name(), device, times, options.json);
  return 0;
}

}  // namespace

void add_run(const Command& cupola) {
  const auto options = std::make_shared<RunOptions>();
  const Command command = cupola.subcommand("run", "Launch a kernel on .npy files, and time it");
  command.required("file", options->file, "CUDA C++, a code file, a cubin or PTX")
      .option("arg", options->operands, "The kernel's arguments: arrays and numbers")
      .option("-k,--kernel", options->kernel, "Needed if the file has several, or a template")
      .option("--signature", options->signature,
              "Types that compiled code does not give, as 'float, float*'")
      .required("--grid", options->grid, "Blocks, such as 128 or 16x8")
      .required("--block", options->block, "Threads in each block")
      .option("--cluster", options->cluster, "Blocks in each cluster; --grid then counts clusters")
      .option("--shared-memory", options->shared_memory, "Dynamic shared memory, in bytes")
      .flag("--cooperative", options->cooperative, "Run all blocks at once, for grid.sync()")
      .option("--device", options->device, "CUDA's ordinal of the GPU")
      .option("--repeat", options->repeat,
              "Take this many samples of its true time, and give the median")
      .flag("--cold-cache", options->cold_cache, "Time it with an empty L2 cache")
      .flag("--json", options->json, "Print JSON")
      .footer(kOperandHelp);
  options->source.add_to(command);
  command.run(options, run);
}

}  // namespace cupola::cli
