#include "checkpoint/held_process.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <cstdio>
#include <fstream>
#include <map>

#include "core/failure.hpp"
#include "memory/sharing/sharing_mark.hpp"

namespace cupola::detail {

std::optional<ProcessFacts> ProcessFacts::of(int pid) {
  // "pid (name) state parent ...", where the name may hold any character.
  std::string text;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", pid)}, text, '\0');
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (close == text.npos) return {};
  ProcessFacts facts{.pid = pid, .name = text.substr(open + 1, close - open - 1)};
  char state = 0;
  int threads = 0;
  const int fields =
      std::sscanf(&text[close + 1],
                  " %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d %*s %llu",
                  &state, &facts.parent, &threads, &facts.start_time);
  if (fields != 4 || state == 'X' || (state == 'Z' && threads <= 1)) return {};
  return facts;
}

std::vector<ProcessFacts> descendants_of(const std::vector<int>& pids) {
  std::map<int, std::vector<ProcessFacts>> children;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const int pid = std::atoi(entry.path().filename().c_str());
    if (auto facts = pid > 0 ? ProcessFacts::of(pid) : std::nullopt) {
      children[facts->parent].push_back(*facts);
    }
  }
  std::vector<ProcessFacts> found;
  const auto add_children = [&](int parent) {
    for (ProcessFacts& child : std::exchange(children[parent], {}))
      found.push_back(std::move(child));
  };
  for (const int pid : pids) add_children(pid);
  for (std::size_t next = 0; next < found.size();) add_children(found[next++].pid);
  return found;
}

HeldProcess::HeldProcess(ProcessFacts facts)
    : facts_(std::move(facts)),
      pidfd_(static_cast<int>(::syscall(SYS_pidfd_open, facts_.pid, 0)), "a pidfd") {}

bool HeldProcess::is_alive() const {
  if (pollfd ended{pidfd_.number(), POLLIN, 0}; ::poll(&ended, 1, 0) > 0) return false;
  // This also covers the moment before the pidfd was opened, and kernels that have none.
  const auto now = ProcessFacts::of(facts_.pid);
  return now && now->start_time == facts_.start_time;
}

int HeldProcess::thread_group() const {
  std::ifstream status{fmt::format("/proc/{}/status", facts_.pid)};
  int group = facts_.pid;
  for (std::string line; std::getline(status, line);) {
    if (std::sscanf(line.c_str(), "Tgid: %d", &group) == 1) break;
  }
  return group;
}

std::optional<std::string> HeldProcess::sign_of_sharing() const {
  std::ifstream maps{fmt::format("/proc/{}/maps", facts_.pid)};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("cuda.shm.") != line.npos || line.find(kSharingMarkName) != line.npos)
      return "it maps " + line.substr(line.find('/'));
  }
  return std::nullopt;
}

bool HeldProcess::has_driver() const {
  std::ifstream maps{fmt::format("/proc/{}/maps", facts_.pid)};
  if (!maps) fail_with_errno("inspect", fmt::format("process {}", facts_.pid));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libcuda.so") != line.npos) return true;
  }
  return false;
}

}  // namespace cupola::detail
