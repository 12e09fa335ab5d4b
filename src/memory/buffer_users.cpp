#include "memory/buffer_users.hpp"

#include <algorithm>

#include "device/capture.hpp"

namespace cupola::detail {
namespace {

/// A buffer that outlives many streams, as weights do, must not keep them all.
constexpr std::size_t kMostUsers = 16;

}  // namespace

bool BufferUsers::mark_and_forget(const Stream& stream) {
  if (stream.is_capturing()) return false;
  if (!stream.is_done()) marks_.push_back({kNoStreamId, stream.record()});
  return true;
}

void BufferUsers::add_stream(const Stream& stream) {
  std::vector<Stream> forgotten;  // Dropped after the lock, since that may run their owners' code.
  const std::lock_guard lock{mutex_};
  if (std::ranges::find(streams_, stream) != streams_.end()) return;
  if (streams_.size() >= kMostUsers) {
    const RelaxedCapture relaxed;
    std::erase_if(marks_, [](const Mark& mark) { return mark.event.is_done(); });
    forgotten = streams_;
    std::erase_if(streams_, [this](const Stream& each) { return mark_and_forget(each); });
  }
  streams_.push_back(stream);
}

void BufferUsers::add_event(const Stream& stream, const StreamScope& on) {
  // Unlike its handle, a stream's id is never reused.
  unsigned long long id = 0;
  on.cuda.cuStreamGetId(on.handle, &id);
  const std::lock_guard lock{mutex_};
  const auto known = std::ranges::find(marks_, id, &Mark::stream_id);
  if (known != marks_.end()) return stream.record(known->event);
  if (marks_.size() >= kMostUsers) {
    const RelaxedCapture relaxed;
    std::erase_if(marks_, [](const Mark& mark) { return mark.event.is_done(); });
  }
  marks_.push_back({id, stream.record()});
}

void BufferUsers::add_context(const ContextPointer& context) {
  const std::lock_guard lock{mutex_};
  if (std::ranges::find(contexts_, context) == contexts_.end()) contexts_.push_back(context);
}

void BufferUsers::add_prerequisite(const Event& event) {
  const std::lock_guard lock{mutex_};
  prerequisites_.push_back(event);
}

std::vector<Event> BufferUsers::prerequisites() {
  std::vector<Event> all;  // Dropped after the lock.
  const std::lock_guard lock{mutex_};
  if (prerequisites_.empty()) return {};
  const RelaxedCapture relaxed;
  all = prerequisites_;
  std::erase_if(prerequisites_, std::mem_fn(&Event::is_done));
  return prerequisites_;
}

void BufferUsers::add_lease(Owner lease) {
  const std::lock_guard lock{mutex_};
  leases.push_back(std::move(lease));
}

std::optional<BufferUsers::Ends> BufferUsers::take_ends() {
  // The buffer's last reference has gone, so no other thread is here.
  const auto is_gone = [](const auto& handle) { return has_been_reset(*state_of(handle).context); };
  std::erase_if(streams_, is_gone);
  for (const Event& event : std::exchange(prerequisites_, {}))
    marks_.push_back({kNoStreamId, event});
  std::erase_if(marks_, [&](const Mark& mark) { return is_gone(mark.event); });
  if (std::ranges::any_of(streams_, &Stream::is_capturing)) return std::nullopt;
  if (!contexts_.empty() && is_any_builder_capturing()) return std::nullopt;
  std::erase_if(marks_, [](const Mark& mark) { return mark.event.is_done(); });
  std::erase_if(streams_, std::mem_fn(&Stream::is_done));

  Ends ends;
  if (streams_.size() == 1 && marks_.empty() && contexts_.empty()) ends.only_stream = streams_[0];
  for (const Stream& stream : streams_) marks_.push_back({kNoStreamId, stream.record()});
  streams_.clear();
  for (const ContextPointer& context : contexts_) {
    const Event end{Access::wrap<Context>(context)};
    record_context(*context, state_of(end).handle);
    marks_.push_back({kNoStreamId, end});
  }
  contexts_.clear();
  for (const Mark& mark : marks_) ends.events.push_back(mark.event);
  return ends;
}

std::vector<Event> BufferUsers::progress() {
  std::vector<Event> events;
  const std::lock_guard lock{mutex_};
  events = prerequisites_;
  for (const Mark& mark : marks_) events.push_back(mark.event);
  for (const Stream& stream : streams_) {
    if (!stream.is_capturing()) events.push_back(stream.record());
  }
  return events;
}

}  // namespace cupola::detail
