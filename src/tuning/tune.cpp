#include <cupola/tuning/tune.hpp>

#include <algorithm>
#include <atomic>
#include <limits>

#include "code/workers/batch.hpp"
#include "core/bytes.hpp"
#include "core/hash.hpp"
#include "core/progress_line.hpp"
#include "launch/module/build.hpp"
#include "tuning/report.hpp"
#include "tuning/search_space.hpp"
#include "tuning/trial_memory.hpp"

namespace cupola {
namespace detail {
namespace {

using Status = TuneRow::Status;

/// The line of a compiler's log that says what is wrong.
std::string first_error_in(const CompileError& error) {
  const std::string_view log = error.log().empty() ? error.what() : error.log().c_str();
  const std::size_t at = log.find("error");
  if (at == log.npos) return std::string{log.substr(0, log.find('\n'))};
  const std::size_t start = log.rfind('\n', at) + 1;
  return std::string{log.substr(start, log.find('\n', at) - start)};
}

class Tuning {
 public:
  Tuning(const Program& program, std::string_view kernel, Arguments arguments, const Stream& stream,
         const TuneOptions& options)
      : program_(program),
        arguments_(arguments),
        stream_(stream),
        options_(options),
        module_(options.module),
        space_(kernel, options) {
    if (module_.compile.compiler.empty()) module_.compile.compiler = "auto";
    if (module_.compile.arch.empty()) module_.compile.arch = own_target(stream.device());
    key_ = winners_key();
  }

  std::optional<TuneResult> recall() {
    const auto stored = key_ ? module_.cache->read(*key_) : std::nullopt;
    for (std::size_t unit = 0; stored && unit < space_.units.size(); ++unit) {
      for (const Variant& variant : space_.units[unit].variants) {
        ByteReader reader{*stored, "a remembered winner"};
        if (reader.get_text() != variant.describe()) continue;
        const TuneRow row{variant, Status::Timed, {}, reader.get<double>(), reader.get<double>()};
        return TuneResult{compile_unit(space_.units[unit]), options_.config(variant), {row}, true};
      }
    }
    return std::nullopt;
  }

  TuneResult search() {
    std::vector<Compiled> compiled(space_.units.size());
    {
      Batch batch{compiled.size(), 0, [&](std::size_t unit) {
                    try {
                      compiled[unit].kernel = compile_unit(space_.units[unit]);
                    } catch (...) {
                      compiled[unit].failure = std::current_exception();
                    }
                  }};
      memory_.emplace(arguments_, stream_, options_);
      try {
        take_reference();
        try_all(batch, compiled);
        time_finalists();
      } catch (...) {
        if (!has_faulted_) restore();
        throw;
      }
    }
    restore();
    return conclude();
  }

 private:
  struct Compiled {
    std::optional<Kernel> kernel;
    std::exception_ptr failure;
  };
  struct Trial {
    TuneRow row;
    std::optional<Kernel> kernel{};
    LaunchConfig config{};
  };

  ModuleOptions options_for(const SearchSpace::Unit& unit) const {
    ModuleOptions own = module_;
    own.compile.define_macro.insert(own.compile.define_macro.end(), unit.macros.begin(),
                                    unit.macros.end());
    return own;
  }

  Kernel compile_unit(const SearchSpace::Unit& unit) {
    ModuleOptions own = options_for(unit);
    // Most names are complete, and take one compile where deduction takes three.
    if (unit.kernel.ends_with('>') && !needs_deduction_) {
      own.instantiate = {unit.kernel};
      try {
        return ModuleBuild{program_, own}.kernel(unit.kernel);
      } catch (const CompileError& error) {
        if (first_error_in(error).find("cannot determine which instance") == std::string::npos)
          throw;
      }
      own.instantiate.clear();
      needs_deduction_ = true;
    }
    ModuleBuild build{program_, std::move(own)};
    const std::optional<Kernel> plain = build.plain_kernel(unit.kernel);
    return plain ? *plain : build.kernel_for(unit.kernel, arguments_);
  }

  std::optional<std::string> winners_key() const {
    const auto code =
        module_.cache ? program_.cache_key(options_for(space_.units[0]).compile) : std::nullopt;
    if (!code) return std::nullopt;
    ByteWriter key;
    key.put_text("winner 1");
    key.put_text(*code);
    key.put_text(stream_.device().name());
    key.put(stream_.device().properties().multiprocessor_count());  // Slices of one GPU differ.
    key.put(options_.cold_cache);
    // A winner that was only compared with its rivals has yet to meet the reference.
    key.put(options_.reference != nullptr);
    key.put(options_.rtol.value_or(-1));
    key.put(options_.atol.value_or(-1));
    key.put_text(options_.key.value_or(""));
    for (const SearchSpace::Unit& unit : space_.units) {
      key.put_text(unit.kernel);
      for (const Variant& variant : unit.variants) key.put_text(variant.describe());
    }
    for (const Argument& argument : arguments_.list) {
      key.put(ArgumentType::of(argument));
      if (options_.key) continue;
      if (const Buffer* buffer = buffer_in(argument)) key.put(buffer->size());
      for (int axis = 0; array_in(argument) && axis < array_in(argument)->ndim; ++axis)
        key.put(array_in(argument)->shape[axis]);
      const bool is_a_count =
          argument.kind == Argument::Kind::AnyInteger ||
          (argument.kind == Argument::Kind::Scalar && is_integer(argument.dtype));
      if (is_a_count) key.put(argument.bits[0]);
    }
    const Digest digest = digest_of(key.bytes);
    return std::string(digest.begin(), digest.end());
  }

  void restore() const {
    memory_->restore(stream_);
    stream_.sync();
  }

  void take_reference() {
    if (!options_.reference) return;
    options_.reference();
    stream_.device().sync();
    memory_->expect_present_contents();
    restore();
  }

  void try_all(Batch& batch, std::vector<Compiled>& compiled) {
    const ProgressLine line{options_.show_progress};
    while (trials_.size() < space_.variant_count) {
      if (options_.on_progress) options_.on_progress();
      line.show(fmt::format("tried {} of {}{}", trials_.size(), space_.variant_count,
                            best_us_ < kNever ? fmt::format(", best {:.4g} us", best_us_) : ""));
      const std::optional<std::size_t> unit = batch.next_ended();
      if (!unit) continue;
      for (const Variant& variant : space_.units[*unit].variants) {
        try_variant(trials_.emplace_back(Trial{{variant}, compiled[*unit].kernel}),
                    compiled[*unit].failure);
        if (options_.on_progress) options_.on_progress();
      }
    }
  }

  void run(const Trial& trial, const Stream& on) const {
    launch(on, trial.config, *trial.kernel, arguments_);
  }

  void try_variant(Trial& trial, const std::exception_ptr& failure) {
    const auto reject = [&](Status status, std::string reason) {
      trial.row = {trial.row.variant, status, std::move(reason)};
    };
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const CompileError& error) {
      return reject(Status::DidNotCompile, first_error_in(error));
    }
    const Signature& signature = trial.kernel->signature();
    memory_->require_restorable(signature);
    trial.config = options_.config(trial.row.variant);

    const Event start{stream_.device(), {.timing_enabled = true}};
    const Event end{stream_.device(), {.timing_enabled = true}};
    try {
      pack_arguments(signature, arguments_);
      // This loads the kernel, which must not count as its time.
      trial.kernel->occupancy(stream_.device())
          .max_active_blocks_per_multiprocessor(1, trial.config.shmem_size);
      memory_->restore(stream_, &signature);
      stream_.record(start);
      run(trial, stream_);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      return reject(Status::DidNotLaunch, std::string{message.substr(0, message.find('\n'))});
    }
    try {
      stream_.record(end);
      stream_.sync();
    } catch (const Error& error) {
      has_faulted_ = true;
      throw Error(fmt::format("the variant {} faulted, which ends all work on the device: rule it "
                              "out with a constraint. {}",
                              trial.row.variant.describe(), error.what()),
                  error.details());
    }

    if (!memory_->has_expectation()) {
      memory_->expect_present_contents();
      first_ = trial.row.variant.describe();
    }
    if (std::string difference = memory_->find_difference(signature); !difference.empty()) {
      if (options_.reference) return reject(Status::WrongResult, std::move(difference));
      fail<ValueError>(
          "{} and {} give different results: {}. Give a reference, to say which is right",
          trial.row.variant.describe(), first_, difference);
    }
    // One run is enough to rule out a variant that is far behind.
    trial.row.median_us = 1000 * (end - start).count();
    if (trial.row.median_us < 1.5 * best_us_ + 100)
      time(trial, {.samples = 3, .sample_time = std::chrono::microseconds{300}});
    best_us_ = std::min(best_us_, trial.row.median_us);
  }

  void time(Trial& trial, BenchmarkOptions how) const {
    const Signature& signature = trial.kernel->signature();
    how.cold_cache = options_.cold_cache;
    if (memory_->can_be_written(signature))
      how.prepare = [&](const Stream& on) { memory_->restore(on, &signature); };
    const Timing timing = benchmark(stream_, [&](const Stream& on) { run(trial, on); }, how);
    trial.row.median_us = timing.median_us();
    trial.row.spread_us = timing.spread_us();
  }

  void rank() {
    std::ranges::stable_sort(trials_, {}, [](const Trial& each) {
      return std::pair{each.row.status, each.row.median_us};
    });
  }

  /// Again and for longer, now that the compilers are quiet.
  void time_finalists() {
    constexpr std::size_t kMostFinalists = 5;
    rank();
    for (std::size_t i = 0; i < std::min(kMostFinalists, trials_.size()); ++i) {
      if (trials_[i].row.status == Status::Timed && trials_[i].row.median_us <= 1.1 * best_us_)
        time(trials_[i], {});
    }
    rank();
  }

  TuneResult conclude() const {
    std::vector<TuneRow> rows;
    rows.reserve(trials_.size());
    for (const Trial& trial : trials_) rows.push_back(trial.row);
    const Trial& winner = trials_.front();
    if (winner.row.status != Status::Timed)
      fail<ValueError>("no variant ran and gave the right result:\n{}", table_of(rows, 20));
    if (key_) remember(winner.row);
    return {*winner.kernel, winner.config, std::move(rows)};
  }

  void remember(const TuneRow& row) const {
    ByteWriter value;
    value.put_text(row.variant.describe());
    value.put(row.median_us);
    value.put(row.spread_us);
    try {
      module_.cache->write(*key_, value.bytes);
    } catch (const FileError&) {
      return;  // As for code, a cache that cannot be written costs only time.
    }
  }

  static constexpr double kNever = std::numeric_limits<double>::infinity();

  const Program& program_;
  const Arguments arguments_;
  const Stream& stream_;
  const TuneOptions& options_;
  ModuleOptions module_;
  const SearchSpace space_;
  std::optional<std::string> key_;
  std::atomic<bool> needs_deduction_{false};

  std::optional<TrialMemory> memory_;
  std::vector<Trial> trials_;
  /// The variant that stands in for a reference.
  std::string first_;
  double best_us_ = kNever;
  bool has_faulted_ = false;
};

}  // namespace
}  // namespace detail

TuneResult tune(const Program& program, std::string_view kernel, Arguments arguments,
                const Stream& stream, const TuneOptions& options) {
  if (!options.config)
    throw ValueError("tuning needs `config`, which gives each variant's launch its shape");
  detail::Tuning tuning{program, kernel, arguments, stream, options};
  std::optional<TuneResult> remembered = tuning.recall();
  return remembered ? std::move(*remembered) : tuning.search();
}

}  // namespace cupola
