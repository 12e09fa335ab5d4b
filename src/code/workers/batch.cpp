#include "code/workers/batch.hpp"

#include <algorithm>

#include "code/workers/worker_pool.hpp"
#include "core/machine.hpp"

namespace cupola::detail {
namespace {

thread_local Batch* current_batch = nullptr;

}  // namespace

Batch::Batch(std::size_t count, unsigned workers, std::function<void(std::size_t)> task)
    : count_(count), task_(std::move(task)) {
  const unsigned most = most_workers();
  uses_workers_ = most > 0;
  thread_count_ = std::min<std::size_t>(
      {count, uses_workers_ ? most : usable_processors(), workers > 0 ? workers : SIZE_MAX});
  while (threads_.size() < thread_count_) threads_.emplace_back([this] { work(); });
}

Batch::~Batch() { stop_.request_stop(); }

Batch* Batch::current() { return current_batch; }

void Batch::work() {
  if (uses_workers_) current_batch = this;
  std::unique_lock lock{mutex_};
  while (next_ < count_ && !stop_.stop_requested()) {
    const std::size_t index = next_++;
    lock.unlock();
    task_(index);
    lock.lock();
    ended_.push_back(index);
    changed_.notify_all();
  }
}

std::optional<std::size_t> Batch::next_ended() {
  std::unique_lock lock{mutex_};
  if (!changed_.wait_for(lock, std::chrono::milliseconds{30}, [this] { return !ended_.empty(); }))
    return std::nullopt;
  const std::size_t index = ended_.front();
  ended_.pop_front();
  return index;
}

void Batch::want_header(const std::string& key, const std::function<void(bool)>& make) {
  std::unique_lock lock{mutex_};
  WantedHeader& header = headers_[key];
  // Programs whose headers all differ must not fill the cache with them.
  if (++header.requests != std::min<int>(2, count_))
    return changed_.wait(lock, [&] { return !header.is_awaited; });

  // Making one takes about as long as two plain compiles.
  const bool is_awaited = header.is_awaited = count_ - next_ > thread_count_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    make(is_awaited);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  header.is_awaited = false;
  changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cupola::detail
