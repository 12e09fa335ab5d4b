// A compile worker's side of the pool.

#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "api/compilers.hpp"
#include "api/toolkit.hpp"
#include "code/precompiled/header_files.hpp"
#include "code/workers/worker_pool.hpp"

namespace cupola::detail {
namespace {

/// Ends the process in mid-compile, once its parent has hung up or died.
[[noreturn]] void watch_parent(pid_t parent) {
  pollfd hang_up{kWorkerSocket, POLLRDHUP, 0};
  // A forked child of the parent's keeps the socket open.
  while (::poll(&hang_up, 1, 200) <= 0 && ::getppid() == parent) continue;
  ::_exit(0);
}

NvrtcResult answer(WorkerRequest request, bool is_heap_fixed) {
  if (::chdir(request.working_folder.c_str()) != 0 && ::chdir("/") != 0) ::_exit(1);
  // NVRTC's own cache would load the driver.
  std::erase(request.job.flags, "--no-cache");
  if (toolkit().version >= kHasOwnCache) request.job.flags.emplace_back("--no-cache");
  try {
    if (!request.destination) return run_here(request.job);
    if (!is_heap_fixed)
      return {NVRTC_ERROR_PCH_CREATE,
              {.log = "no process can map memory at the address that they need"}};
    return make_header_file(std::move(request.job), *request.destination, !request.is_detached);
  } catch (const std::exception& error) {
    return {NVRTC_ERROR_INTERNAL_ERROR, {.log = error.what()}};
  }
}

}  // namespace

extern "C" int cupola_serve_compiles(const char* nvrtc_path, bool is_heap_fixed) {
  constexpr unsigned kLongestDetachedSeconds = 120;
  const pid_t parent = ::getppid();
  // The parent's pipes must close when it is done with them.
  ::syscall(SYS_close_range, kWorkerSocket + 1, ~0U, 0);
  std::optional<std::string> message = receive_message(kWorkerSocket);
  const auto library = message ? SharedLibrary::open(nvrtc_path) : std::nullopt;
  if (!library) return 1;
  adopt_nvrtc(*library);
  if (const auto set_heap_size = nvrtc().nvrtcSetPCHHeapSize) set_heap_size(kHeaderHeapSize);

  WorkerRequest request = decode_request(*message);
  if (request.is_detached) {
    ::alarm(kLongestDetachedSeconds);
    ::setpriority(PRIO_PROCESS, 0, 19);
    return answer(std::move(request), is_heap_fixed).status;
  }
  std::thread{watch_parent, parent}.detach();
  while (send_message(kWorkerSocket, encode(answer(std::move(request), is_heap_fixed))) &&
         (message = receive_message(kWorkerSocket))) {
    request = decode_request(*message);
  }
  ::_exit(0);
}

}  // namespace cupola::detail
