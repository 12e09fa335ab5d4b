#include "driver/memory/memory_operations.hpp"

#include <atomic>
#include <thread>

#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

constexpr unsigned kMostSteps = 256;
constexpr std::chrono::microseconds kPollInterval{50};

/// 0 for a barrier, which needs nothing here.
uint64_t word_size(CUstreamBatchMemOpType operation) {
  switch (operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WRITE_VALUE_32: return 4;
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_WRITE_VALUE_64: return 8;
    case CU_STREAM_MEM_OP_BARRIER:
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: return 0;
    default: break;  // Later releases add more.
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "there is no memory operation {}", static_cast<int>(operation));
}

template <class Word>
bool is_satisfied(Word word, Word value, unsigned flags) {
  switch (flags & ~CU_STREAM_WAIT_VALUE_FLUSH) {
    case CU_STREAM_WAIT_VALUE_EQ: return word == value;
    case CU_STREAM_WAIT_VALUE_AND: return (word & value) != 0;
    case CU_STREAM_WAIT_VALUE_NOR: return ~(word | value) != 0;
    default: return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
  }
}

// The parameters of a wait and of a write have the same layout.
template <class Word>
void run_memory_step(const CUstreamBatchMemOpParams& step, Word value, const Context& context) {
  const Storage memory = Range{step.waitValue.address, sizeof(Word)}.acquire("stream's word", true);
  const std::atomic_ref word(*reinterpret_cast<Word*>(memory.get()));
  if (step.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32 ||
      step.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
    return word.store(value);
  }
  while (!is_satisfied(word.load(), value, step.waitValue.flags) && !*context.cancel) {
    std::this_thread::sleep_for(kPollInterval);
  }
}

void submit_steps(CUstream handle, const CUstreamBatchMemOpParams* steps, unsigned count,
                  unsigned flags) {
  const auto stream = get_stream(handle);
  submit(stream, std::make_shared<MemoryOperations>(steps, count, flags, stream->context));
}

CUresult submit_step(const char* function, CUstream stream, CUstreamBatchMemOpType operation,
                     CUdeviceptr address, uint64_t value, unsigned flags) {
  CUstreamBatchMemOpParams step{};
  step.waitValue = {.operation = operation, .address = address, .value64 = value, .flags = flags};
  return call(function, [&] { submit_steps(stream, &step, 1, 0); });
}

}  // namespace

MemoryOperations::MemoryOperations(const CUstreamBatchMemOpParams* first, unsigned count,
                                   unsigned flags, ContextPtr owner) {
  context = std::move(owner);
  require_flags(flags, 0);
  require(count <= kMostSteps, "{} operations are over the limit of {}", count, kMostSteps);
  steps.assign(&deref(first), first + count);
  for (const CUstreamBatchMemOpParams& step : steps) {
    const uint64_t size = word_size(step.operation);
    if (size == 0) continue;
    const CUdeviceptr address = step.waitValue.address;
    require(address % size == 0, "{:#x} is not aligned to {} bytes", address, size);
    Range::checked("word", address, size, false);
  }
}

void MemoryOperations::run(const RunScope& scope) const {
  {
    const std::lock_guard lock(driver_mutex());
    let_host_know(scope.work.clock);  // It may be watching the word.
  }
  for (const CUstreamBatchMemOpParams& step : steps) {
    const uint64_t size = word_size(step.operation);
    if (size == 4) run_memory_step(step, step.waitValue.value, scope.context);
    if (size == 8) run_memory_step(step, step.waitValue.value64, scope.context);
  }
}

extern "C" {

CUresult cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* steps,
                               unsigned flags) {
  return call(__func__, [&] { submit_steps(stream, steps, count, flags); });
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                unsigned flags) {
  return submit_step(__func__, stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags);
}

CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                unsigned flags) {
  return submit_step(__func__, stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                 unsigned flags) {
  return submit_step(__func__, stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags);
}

CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                 unsigned flags) {
  return submit_step(__func__, stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags);
}

}  // extern "C"
}  // namespace cupola::sim
