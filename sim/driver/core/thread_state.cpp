#include "driver/core/thread_state.hpp"

#include <pthread.h>

#include <memory>

#include "driver/core/context.hpp"

namespace cupola::sim {
namespace {

void forget_thread(void* erased) {
  const std::unique_ptr<ThreadState> thread(static_cast<ThreadState*>(erased));
  if (!driver_is_running()) return;
  const std::lock_guard lock(driver_mutex());
  for (const auto& context : registry<Context>().select([](const Context&) { return true; })) {
    context->queues.per_thread_streams.erase(thread->id);
  }
  for (const auto& green : registry<GreenContext>().select([](const auto&) { return true; })) {
    green->queues.per_thread_streams.erase(thread->id);
  }
}

}  // namespace

// Not a thread_local object: the main thread's would be gone before static destructors call in.
ThreadState& this_thread() {
  static uint64_t last_id = 0;
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, forget_thread);
    return created;
  }();
  auto* state = static_cast<ThreadState*>(pthread_getspecific(key));
  if (state == nullptr) {
    state = new ThreadState{.id = ++last_id};
    pthread_setspecific(key, state);
  }
  return *state;
}

}  // namespace cupola::sim
