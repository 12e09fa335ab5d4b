// The checkpoint calls, and the socket that carries them to their target.

#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>
#include <utility>

#include "driver/checkpoint/checkpoint.hpp"
#include "driver/core/call.hpp"
#include "driver/core/settings.hpp"

namespace cupola::sim {
namespace {

using StepKind = StepRequest::Step;

struct StepReply {
  CUresult result = CUDA_SUCCESS;
  int answer = 0;
  char reason[200] = {};
};

int restore_listener = -1;

class Socket {
 public:
  explicit Socket(int number) : number_(number) {}
  Socket(const Socket&) = delete;
  ~Socket() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

  ucred peer() const {
    ucred who{0, static_cast<uid_t>(-1), 0};
    socklen_t size = sizeof who;
    getsockopt(number_, SOL_SOCKET, SO_PEERCRED, &who, &size);
    return who;
  }

  template <class Message>
  bool put(const Message& message) const {
    return TEMP_FAILURE_RETRY(send(number_, &message, sizeof message, MSG_NOSIGNAL)) ==
           sizeof message;
  }

  template <class Message>
  bool get(Message& message) const {
    return TEMP_FAILURE_RETRY(recv(number_, &message, sizeof message, MSG_WAITALL)) ==
           sizeof message;
  }

 private:
  int number_;
};

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

/// In the abstract namespace, so that it goes with its process. Containers may share that.
sockaddr_un address_of(int pid) {
  struct stat pid_namespace{};
  stat("/proc/self/ns/pid", &pid_namespace);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "cupola-sim-%ju-%d",
                static_cast<uintmax_t>(pid_namespace.st_ino), pid);
  return address;
}

StepReply refusal_reply(CUresult code, const char* reason) {
  StepReply reply{code};
  std::snprintf(reply.reason, sizeof reply.reason, "%s", reason);
  return reply;
}

StepReply reply_to(const StepRequest& request) {
  const std::lock_guard lock(driver_mutex());
  try {
    return {.answer = take_checkpoint_step(request)};
  } catch (const Refusal& refusal) {
    return refusal_reply(refusal.code(), refusal.what());
  }
}

/// One request at a time, so that even a question waits behind a step that hangs.
void serve_steps(int listener) {
  constexpr timeval kRequestTime{.tv_sec = 5};
  while (true) {
    const Socket caller(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (caller.number() < 0) {
      if (errno == EBADF || errno == ENOTSOCK || errno == EINVAL) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    if (caller.peer().uid != geteuid()) continue;
    setsockopt(caller.number(), SOL_SOCKET, SO_RCVTIMEO, &kRequestTime, sizeof kRequestTime);
    if (StepRequest request; caller.get(request)) caller.put(reply_to(request));
  }
}

StepReply exchange_with(int pid, const StepRequest& request) {
  const Socket target(new_socket());
  const sockaddr_un address = address_of(pid);
  if (TEMP_FAILURE_RETRY(connect(target.number(), reinterpret_cast<const sockaddr*>(&address),
                                 sizeof address)) != 0 ||
      target.peer().pid != pid) {
    return kill(pid, 0) != 0 && errno == ESRCH
               ? refusal_reply(CUDA_ERROR_OPERATING_SYSTEM, "there is no such process")
               : refusal_reply(CUDA_ERROR_NOT_INITIALIZED, "the process is not on the simulator");
  }
  if (target.peer().uid != geteuid()) {
    return refusal_reply(CUDA_ERROR_NOT_PERMITTED, "the process is another user's");
  }
  if (StepReply reply; target.put(request) && target.get(reply)) return reply;
  return refusal_reply(CUDA_ERROR_OPERATING_SYSTEM, "the process ended without an answer");
}

/// Releases the driver's lock meanwhile: the target may be this process.
int ask_process(int pid, const StepRequest& request) {
  require(pid > 0, "{} is not a pid", pid);
  driver_mutex().unlock();
  StepReply reply = exchange_with(pid, request);
  driver_mutex().lock();
  reply.reason[sizeof reply.reason - 1] = '\0';
  if (reply.result != CUDA_SUCCESS) throw Refusal(reply.result, reply.reason);
  return reply.answer;
}

/// Refuses a block of arguments with anything in the reserved bytes that follow the first `used`.
template <class Block>
void check_reserved(const Block* block, size_t used) {
  const auto* bytes = reinterpret_cast<const char*>(block);
  require(block == nullptr ||
              std::all_of(bytes + used, bytes + sizeof *block, [](char byte) { return byte == 0; }),
          "a reserved field is not zero");
}

}  // namespace

void start_restore_thread() {
  const int listener = new_socket();
  const sockaddr_un address = address_of(getpid());
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    if (listener >= 0) close(listener);
    return;
  }
  restore_listener = listener;
  pthread_atfork(nullptr, nullptr, [] { close(std::exchange(restore_listener, -1)); });
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(serve_steps, listener).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

extern "C" {

CUresult cuCheckpointProcessGetState(int pid, CUprocessState* state) {
  return call(__func__, Allowed::kWhileLocked, [&] {
    deref(state) = static_cast<CUprocessState>(ask_process(pid, {StepKind::kGetState}));
  });
}

CUresult cuCheckpointProcessGetRestoreThreadId(int pid, int* thread) {
  return call(__func__, Allowed::kWhileLocked,
              [&] { deref(thread) = ask_process(pid, {StepKind::kGetThread}); });
}

CUresult cuCheckpointProcessLock(int pid, CUcheckpointLockArgs* arguments) {
  return call(__func__, Allowed::kWhileLocked, [&] {
    check_reserved(arguments, offsetof(CUcheckpointLockArgs, reserved0));
    ask_process(pid, {StepKind::kLock, arguments != nullptr ? arguments->timeoutMs : 0});
  });
}

CUresult cuCheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs* arguments) {
  return call(__func__, Allowed::kWhileLocked, [&] {
    check_reserved(arguments, 0);
    ask_process(pid, {StepKind::kCheckpoint});
  });
}

CUresult cuCheckpointProcessRestore(int pid, CUcheckpointRestoreArgs* arguments) {
  return call(__func__, Allowed::kWhileLocked, [&] {
    check_reserved(arguments, offsetof(CUcheckpointRestoreArgs, reserved));
    StepRequest request{StepKind::kRestore};
    if (arguments != nullptr && arguments->gpuPairsCount > 0) {
      require_release(13000, "pairs of GPUs");
      request.pair_count = arguments->gpuPairsCount;
      require(request.pair_count <= kMaxBoards, "the mapping names more GPUs than there are");
      std::copy_n(&deref(arguments->gpuPairs), request.pair_count, request.pairs.begin());
    }
    ask_process(pid, request);
  });
}

CUresult cuCheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs* arguments) {
  return call(__func__, Allowed::kWhileLocked, [&] {
    check_reserved(arguments, 0);
    ask_process(pid, {StepKind::kUnlock});
  });
}

}  // extern "C"
}  // namespace cupola::sim
