#include <cupola/code/program.hpp>

#include "code/compile/compilation.hpp"
#include "code/workers/batch.hpp"
#include "core/failure.hpp"
#include "core/progress_line.hpp"

namespace cupola {

const ObjectCode& CompileOutcome::value() const {
  if (failure) std::rethrow_exception(failure);
  return code.value();
}

std::vector<CompileOutcome> compile_each(std::span<const CompileJob> given,
                                         const CompileAllOptions& options) {
  std::vector<CompileJob> jobs(given.begin(), given.end());
  std::vector<CompileOutcome> outcomes(jobs.size());
  const auto attempt = [&](std::size_t index, const auto& step) {
    try {
      if (!outcomes[index].failure) step(jobs[index]);
    } catch (...) {
      outcomes[index].failure = std::current_exception();
    }
  };
  // The default is the caller's current device, which the batch's threads would not see.
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    attempt(i, [](CompileJob& job) {
      job.options.arch = detail::resolve(job.program, job.options, job.request).options.arch;
    });
  }

  const detail::ProgressLine line{options.show_progress};
  {
    detail::Batch batch{jobs.size(), options.threads, [&](std::size_t i) {
                          attempt(i, [&](const CompileJob& job) {
                            outcomes[i].code = job.program.compile(job.options, job.request);
                          });
                        }};
    for (std::size_t done = 0; done < jobs.size();) {
      done += batch.next_ended().has_value();
      line.show(fmt::format("compiled {} of {}", done, jobs.size()));
      if (options.on_progress) options.on_progress(done, jobs.size());
    }
  }
  return outcomes;
}

std::vector<ObjectCode> compile_all(std::span<const CompileJob> jobs,
                                    const CompileAllOptions& options) {
  std::vector<CompileOutcome> outcomes = compile_each(jobs, options);
  std::vector<ObjectCode> all;
  try {
    for (const CompileOutcome& outcome : outcomes) all.push_back(outcome.value());
  } catch (const CompileError& earliest) {
    throw BatchError{earliest, std::move(outcomes)};
  }
  return all;
}

}  // namespace cupola
