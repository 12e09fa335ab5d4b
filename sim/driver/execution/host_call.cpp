#include "driver/execution/host_call.hpp"

#include "driver/execution/stream.hpp"

namespace cupola::sim {
namespace {

/// Unlike a host function, it is told of a fault rather than skipped.
class StreamCallback final : public Operation {
 public:
  StreamCallback(CUstreamCallback function, CUstream stream, void* data)
      : function_(function), stream_(stream), data_(data) {}

  Lane lane() const override { return Lane::kHost; }
  bool runs_after_fault() const override { return true; }
  void run(const RunScope& scope) const override { function_(stream_, scope.status, data_); }

 private:
  CUstreamCallback function_;
  CUstream stream_;
  void* data_;
};

}  // namespace

extern "C" {

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call(__func__,
              [&] { submit(get_stream(stream), std::make_shared<HostCall>(function, data)); });
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback function, void* data,
                             unsigned flags) {
  return call(__func__, [&] {
    const auto stream = get_stream(handle);
    require(function != nullptr, "the callback is null");
    require_flags(flags, 0);
    append(*stream, std::make_shared<StreamCallback>(function, handle, data));
    throttle(*stream);
  });
}

}  // extern "C"
}  // namespace cupola::sim
