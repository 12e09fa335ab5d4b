// Events that processes share.
//
// Each record takes a number from a counter in a shared file, and marks it there when its turn
// comes. Each participant locks a byte of that file, so the others can tell when it has died.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <system_error>
#include <thread>

#include "driver/execution/event.hpp"
#include "driver/memory/shared_file.hpp"

namespace cupola::sim {

class SharedEvent {
 public:
  /// A record's number in the high half, and who made it in the low; 0 before the first.
  using Mark = uint64_t;

  explicit SharedEvent(std::shared_ptr<SharedFile> shared)
      : file(std::move(shared)),
        pages_(file->map(SharedFile::kBlock, SharedFile::kBlock)),
        self_(++ledger().participants) {
    flock presence = byte_of(self_);
    if (fcntl(file->number(), F_OFD_SETLK, &presence) != 0) {
      throw std::system_error(errno, std::generic_category(), "locking a shared event");
    }
  }

  Mark latest() const { return ledger().latest; }

  Mark issue() const { return ledger().latest = Mark{++ledger().records} << 32 | self_; }

  void reach(Mark mark) const {
    std::atomic<Mark>& slot = slot_of(mark);
    for (Mark seen = slot; seen < mark && !slot.compare_exchange_weak(seen, mark);) {
    }
  }

  /// A record whose process has died counts as reached.
  bool is_reached(Mark mark) const {
    if (slot_of(mark) >= mark) return true;
    const auto recorder = static_cast<uint32_t>(mark);
    flock presence = byte_of(recorder);
    return recorder != self_ && fcntl(file->number(), F_OFD_GETLK, &presence) == 0 &&
           presence.l_type == F_UNLCK;
  }

  const std::shared_ptr<SharedFile> file;

 private:
  struct Ledger {
    std::atomic<uint32_t> participants;
    std::atomic<uint32_t> records;
    std::atomic<Mark> latest;
    std::array<std::atomic<Mark>, 4096> reached;  // Records in two streams end in any order.
  };
  static_assert(sizeof(Ledger) <= SharedFile::kBlock);

  static flock byte_of(uint32_t participant) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = participant, .l_len = 1};
  }

  Ledger& ledger() const { return *reinterpret_cast<Ledger*>(pages_.get()); }
  std::atomic<Mark>& slot_of(Mark mark) const {
    return ledger().reached[(mark >> 32) % ledger().reached.size()];
  }

  Storage pages_;
  uint32_t self_;
};

namespace {

/// What a CUipcEventHandle holds. It is plain bytes, so the file is opened through /proc.
struct EventTicket {
  uint64_t nonce;
  pid_t process;
  int descriptor;
};

class ReachMark final : public Operation {
 public:
  explicit ReachMark(std::shared_ptr<SharedEvent> event)
      : event_(std::move(event)), mark_(event_->issue()) {}

  Lane lane() const override { return Lane::kInstant; }
  bool runs_after_fault() const override { return true; }
  void run(const RunScope& /*scope*/) const override { event_->reach(mark_); }

 private:
  std::shared_ptr<SharedEvent> event_;
  SharedEvent::Mark mark_;
};

class AwaitMark final : public Operation {
 public:
  explicit AwaitMark(std::shared_ptr<SharedEvent> event)
      : event_(std::move(event)), mark_(event_->latest()) {}

  Lane lane() const override { return Lane::kDevice; }
  void run(const RunScope& scope) const override {
    while (!event_->is_reached(mark_) && !*scope.context.cancel) {
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }

 private:
  std::shared_ptr<SharedEvent> event_;
  SharedEvent::Mark mark_;
};

void publish_record(const Event& event) {
  // Another process cannot start work that CUPOLA_SIM_LAZY holds back, so it is started now.
  poll(schedule({event.context, std::make_shared<ReachMark>(event.shared)}, {&event.record, 1}));
}

}  // namespace

void Event::set_record(WorkPtr work) {
  record = std::move(work);
  captured = {};
  if (shared) publish_record(*this);
}

bool Event::is_done() const { return shared ? shared->is_reached(shared->latest()) : poll(record); }

WorkPtr Event::awaited_work() const {
  if (!shared) return record;
  if (is_done()) return record && record->done ? record : nullptr;
  return schedule({context, std::make_shared<AwaitMark>(shared)}, {});
}

extern "C" {

CUresult cuIpcGetEventHandle(CUipcEventHandle* shareable, CUevent handle) {
  return call(__func__, [&] {
    CUipcEventHandle& result = deref(shareable);
    const auto event = lookup<Event>(handle);
    event->context->check();
    if ((event->flags & CU_EVENT_INTERPROCESS) == 0) {
      refuse(CUDA_ERROR_INVALID_HANDLE, "the event was not created with CU_EVENT_INTERPROCESS");
    }
    if (!event->shared) {
      event->shared = std::make_shared<SharedEvent>(
          SharedFile::create(SharedFile::Kind::kEvent, nullptr, SharedFile::kBlock));
      if (event->record) publish_record(*event);
    }
    const SharedFile& file = *event->shared->file;
    const EventTicket ticket{file.label().nonce, getpid(), file.number()};
    result = {};
    std::memcpy(&result, &ticket, sizeof ticket);
  });
}

CUresult cuIpcOpenEventHandle(CUevent* handle, CUipcEventHandle shareable) {
  return call(__func__, [&] {
    const auto context = current_context();
    CUevent& result = deref(handle);
    EventTicket ticket{};
    std::memcpy(&ticket, &shareable, sizeof ticket);
    if (ticket.process == getpid()) {
      refuse(CUDA_ERROR_INVALID_CONTEXT, "an event cannot be opened by the process that made it");
    }
    // The descriptor may be another file's by now, which must be left unopened.
    const std::string path = fmt::format("/proc/{}/fd/{}", ticket.process, ticket.descriptor);
    std::array<char, 32> target{};
    const bool is_plausible = readlink(path.c_str(), target.data(), target.size() - 1) > 0 &&
                              std::string_view(target.data()).starts_with("/memfd:cupola-sim");
    const auto file = SharedFile::adopt(is_plausible ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1,
                                        SharedFile::Kind::kEvent);
    if (!file || file->label().nonce != ticket.nonce) {
      refuse(CUDA_ERROR_INVALID_HANDLE, "the event has been destroyed, or its process has ended");
    }
    result = registry<Event>()
                 .add({.context = context,
                       .flags = CU_EVENT_DISABLE_TIMING,
                       .shared = std::make_shared<SharedEvent>(file)})
                 ->handle;
  });
}

}  // extern "C"
}  // namespace cupola::sim
