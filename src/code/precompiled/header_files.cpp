#include "code/precompiled/header_files.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include <cupola/code/program_cache.hpp>
#include <cupola/core/file.hpp>

#include "api/compilers.hpp"
#include "code/cache/cache_folder.hpp"
#include "code/compile/source_text.hpp"
#include "code/precompiled/header_plan.hpp"
#include "code/workers/batch.hpp"
#include "code/workers/worker_pool.hpp"
#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "core/process.hpp"
#include "core/subprocess.hpp"

namespace cupola::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEndMark = "__cupola_headers_end";

/// The files that this process has lately asked for, and that may still be in the making.
class TriedHeaders {
 public:
  static bool is_first_try(const fs::path& file) {
    auto& tried = immortal<TriedHeaders>();
    const std::lock_guard lock{tried.mutex_};
    const auto now = std::chrono::steady_clock::now();
    std::erase_if(tried.times_,
                  [&](const auto& each) { return now - each.second > std::chrono::seconds{30}; });
    return tried.times_.emplace(file, now).second;
  }

 private:
  std::mutex mutex_;
  std::map<fs::path, std::chrono::steady_clock::time_point> times_;
};

/// Empty if the file is not there.
std::optional<std::size_t> size_of_header(const fs::path& file) {
  struct stat status{};
  return ::stat(file.c_str(), &status) == 0 ? std::optional<std::size_t>{status.st_size}
                                            : std::nullopt;
}

bool take_turn(const Descriptor& lock, bool waits) {
  // A maker that has been stopped, as by a debugger, must not hold up a batch for good.
  for (int tries = waits ? 1000 : 1; ::flock(lock.number(), LOCK_EX | LOCK_NB) != 0; --tries) {
    if (tries == 1) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  return true;
}

/// Takes NVRTC's report of the use out of the log. False if it has anything else to say of the
/// file.
bool accept_use(NvrtcResult& result) {
  std::string& log = result.output.log;
  if (const std::size_t at = log.find(": using precompiled header file"); at != log.npos) {
    const std::size_t start = log.rfind('\n', at) + 1;
    log.erase(start, log.find('\n', at) + 1 - start);
  }
  return result.status == NVRTC_SUCCESS && log.find("precompiled header") == log.npos;
}

void request_header(const HeaderPlan& plan, Batch* batch) {
  const auto make = [&](bool is_awaited) {
    if (is_awaited) {
      run_in_worker(plan.making, plan.destination, batch->stop_token());
    } else if (TriedHeaders::is_first_try(plan.destination.file)) {
      precompile_in_background(plan.making, plan.destination);
    }
  };
  batch ? batch->want_header(plan.destination.file, make) : make(false);
}

/// Empty unless there is a precompiled header, and the compile succeeded with it.
std::optional<NvrtcResult> run_precompiled(const HeaderPlan& plan, Batch* batch, bool& was_tried) {
  const fs::path& file = plan.destination.file;
  try {
    if (!size_of_header(file)) request_header(plan, batch);
    if (size_of_header(file).value_or(0) == 0) return std::nullopt;
    ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0);  // Its date is its last use.
    was_tried = true;
    NvrtcResult result =
        run_in_worker(plan.using_it, {}, batch ? batch->stop_token() : std::stop_token{});
    if (accept_use(result)) return result;
  } catch (const WorkerCrash&) {
    return std::nullopt;
  } catch (const FileError&) {
    was_tried = false;  // No worker could be started.
  }
  return std::nullopt;
}

void check_precompiled_headers() {
  if (setting_is_on("CUPOLA_NO_PRECOMPILED_HEADERS"))
    throw UnavailableError("CUPOLA_NO_PRECOMPILED_HEADERS is set");
  if (!nvrtc().nvrtcSetPCHHeapSize)
    throw UnavailableError("precompiled headers need NVRTC 12.8 or later");
  if (most_workers() == 0) {
    fail<UnavailableError>(
        "{} is missing, so batches run on threads and headers are not precompiled: reinstall "
        "Cupola",
        worker_program().native());
  }
  const fs::path folder = FileStreamProgramCache::default_folder();
  make_cache_folder(folder);
  if (::access(folder.c_str(), W_OK) != 0)
    fail<UnavailableError>("{} cannot be written: set CUPOLA_CACHE_DIR", folder.native());

  const ScratchFolder scratch;
  const HeaderDestination destination{scratch.path() / std::string{"trial"}.append(kHeaderSuffix),
                                      SIZE_MAX};
  NvrtcJob job{
      "#include \"trial.h\"\n#pragma nv_hdrstop\n", "trial", {{"trial.h", "struct Trial {};"}}};
  NvrtcResult result = run_in_worker(job, destination);
  if (result.status == NVRTC_SUCCESS) {
    job.flags.push_back("--use-pch=" + destination.file.native());
    result = run_in_worker(job);
  }
  if (!accept_use(result))
    fail<UnavailableError>("headers are compiled afresh each time: {}", trimmed(result.output.log));
}

}  // namespace

NvrtcResult make_header_file(NvrtcJob job, const HeaderDestination& destination, bool waits) {
  const fs::path folder = destination.file.parent_path();
  make_cache_folder(folder);
  const auto lock = Descriptor::open(folder / "cupola-precompiling", O_RDWR | O_CREAT);
  if (!take_turn(lock, waits) || size_of_header(destination.file)) return {};

  // One name serves, since makers take turns. The file is written at the end of the headers, so an
  // error there saves the rest of the compile, and shows whether they gave warnings.
  const fs::path incoming = folder / kIncomingHeader;
  ::unlink(incoming.c_str());
  job.source += fmt::format("#error {}\n", kEndMark);
  job.flags.push_back("--create-pch=" + incoming.native());
  NvrtcResult result = run_here(job);
  const std::string_view log = result.output.log;
  const std::size_t report = log.find(": creating precompiled header file");
  const std::string_view rest = report < log.find('\n') ? log.substr(log.find('\n') + 1) : log;
  // Using the file would hide those warnings.
  const bool is_quiet = rest.find(kEndMark) < rest.find('\n');
  const bool is_made = pch_status_of(result.output.program) == PchStatus::Created;
  const bool is_current = std::ranges::all_of(destination.inputs, [](const auto& input) {
    std::error_code absent;
    return fs::exists(input.first, absent) &&
           digest_of(read_file(input.first, kLargestSource)) == input.second;
  });
  const bool may_work_later =
      nvrtc().nvrtcGetPCHCreateStatus(result.output.program.get()) == NVRTC_ERROR_PCH_CREATE;
  if (is_current && !may_work_later) {
    if (!is_made || !is_quiet) Descriptor::open(incoming, O_WRONLY | O_CREAT | O_TRUNC);
    admit_header(incoming, destination.file, destination.size_limit);
  }
  ::unlink(incoming.c_str());
  result.status = is_made ? NVRTC_SUCCESS : NVRTC_ERROR_PCH_CREATE;
  return result;
}

NvrtcResult run_job(const Compilation& compilation, const HeaderScan& scan, const NvrtcJob& job) {
  // The status of a header that the user precompiles is read off NVRTC's own program.
  const ProgramOptions& options = compilation.options;
  if (options.pch.value_or(false) || !options.create_pch.empty() || !options.use_pch.empty())
    return run_here(job);
  Batch* batch = Batch::current();
  const std::optional<HeaderPlan> plan = HeaderPlan::of(compilation, scan, job);
  bool was_tried = false;
  if (plan) {
    if (auto result = run_precompiled(*plan, batch, was_tried)) return std::move(*result);
  }
  // Errors too are reported by a plain compile, so that a damaged file can never be their cause.
  NvrtcResult result = batch ? run_in_worker(job, {}, batch->stop_token()) : run_here(job);
  if (was_tried && result.status == NVRTC_SUCCESS) ::unlink(plan->destination.file.c_str());
  return result;
}

}  // namespace cupola::detail

cupola::Component cupola::inspect_precompiled_headers() {
  Component report{.name = "PCH", .is_optional = true};
  try {
    report.path = FileStreamProgramCache::default_folder();
    detail::check_precompiled_headers();
    report.version =
        fmt::format("precompiled headers work, with {} compile workers", detail::most_workers());
  } catch (const Error& error) {
    report.problem = error.what();
  }
  return report;
}
