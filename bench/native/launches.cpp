#include "fixture.hpp"

namespace cupola::bench {

CONTENDER(raw_launch) {
  Saxpy& s = Saxpy::get();
  const CUlaunchConfig config{1, 1, 1, 256, 1, 1, 0, s.raw_stream, nullptr, 0};
  return time_calls(
      calls, [&](int) { RAW(cuLaunchKernelEx, &config, s.function, s.parameters, nullptr); });
}

CONTENDER(raw_ordered_launch) {
  Saxpy& s = Saxpy::get();
  static const Stream other{s.device};
  static const Event before{s.device};
  static const Event after{s.device};
  const CUlaunchConfig config{1, 1, 1, 256, 1, 1, 0, s.raw_stream, nullptr, 0};
  return time_calls(
      calls, [&, theirs = other.handle(), first = before.handle(), last = after.handle()](int) {
        RAW(cuEventRecord, first, theirs);
        RAW(cuStreamWaitEvent, s.raw_stream, first, 0);
        RAW(cuLaunchKernelEx, &config, s.function, s.parameters, nullptr);
        RAW(cuEventRecord, last, s.raw_stream);
        RAW(cuStreamWaitEvent, theirs, last, 0);
      });
}

CONTENDER(launch) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls,
                    [&](int) { launch(s.stream, s.config, s.kernel, s.a, s.x, s.y, s.out, s.n); });
}

CONTENDER(raw_event) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls, [&](int) {
    CUevent event = nullptr;
    RAW(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    RAW(cuEventRecord, event, s.raw_stream);
    RAW(cuEventDestroy, event);
  });
}

CONTENDER(raw_allocate) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls, [&](int) {
    CUdeviceptr address = 0;
    RAW(cuMemAllocAsync, &address, 1024, s.raw_stream);
    RAW(cuMemFreeAsync, address, s.raw_stream);
  });
}

CONTENDER(raw_callback) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls, [&](int) {
    RAW(cuLaunchHostFunc, s.raw_stream, [](void*) {}, nullptr);
    RAW(cuStreamSynchronize, s.raw_stream);
  });
}

CONTENDER(callback) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls, [&](int) {
    host_launch(s.stream, [] {});
    s.stream.sync();
  });
}

CONTENDER(owning_callback) {
  const Saxpy& s = Saxpy::get();
  return time_calls(calls, [&](int) {
    host_launch(s.stream, [kept = s.x] {});
    s.stream.sync();
  });
}

/// The driver's thread goes to sleep between these, as it does for callbacks that are far apart.
CONTENDER(raw_callback_after_a_pause) {
  double seconds = 0;
  for (int i = 0; i < calls; ++i) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds{2};
    while (std::chrono::steady_clock::now() < end) continue;
    seconds += bench_raw_callback(1);
  }
  return seconds;
}

}  // namespace cupola::bench
