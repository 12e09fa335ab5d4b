#include "core/machine.hpp"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>
#include <vector>

namespace cupola::detail {
namespace {

namespace fs = std::filesystem;

/// The number after `key` in a file of the kernel's; with no key, the first.
std::optional<std::uint64_t> kernel_figure(const fs::path& path, std::string_view key = {}) {
  std::ifstream file{path};
  for (std::string word; !key.empty() && file >> word && word != key;) continue;
  std::int64_t figure = 0;
  return file >> figure && figure >= 0 ? std::optional<std::uint64_t>{figure} : std::nullopt;
}

/// This process's groups and their ancestors, under cgroup v2 and under one controller of v1.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups;
  std::ifstream listing{root / "proc/self/cgroup"};
  for (std::string line; std::getline(listing, line);) {  // As in "3:cpu,cpuacct:/job".
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() &&
        (',' + controllers + ',').find(',' + controller + ',') == std::string::npos)
      continue;
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path{line.substr(second + 1)}.relative_path();;
         group = group.parent_path()) {
      groups.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

}  // namespace

std::uint64_t available_host_memory(const fs::path& root) {
  struct Files {
    const char* limit;
    const char* usage;
    std::string prefix;
  };
  std::uint64_t least =
      kernel_figure(root / "proc/meminfo", "MemAvailable:").value_or(UINT64_MAX >> 10) << 10;
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const Files& files : {Files{"memory.max", "memory.current", ""},
                               Files{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}}) {
      const auto limit = kernel_figure(group / files.limit);
      if (!limit) continue;
      const auto cache =
          kernel_figure(group / "memory.stat", files.prefix + "inactive_file").value_or(0) +
          kernel_figure(group / "memory.stat", files.prefix + "active_file").value_or(0);
      const auto used = kernel_figure(group / files.usage).value_or(0);
      least = std::min(least, std::max(*limit + cache, used) - used);
    }
  }
  return least;
}

unsigned usable_processors(const fs::path& root) {
  cpu_set_t allowed;
  std::uint64_t least = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::thread::hardware_concurrency();
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::uint64_t quota = 0;
    std::uint64_t period = 0;
    if (!(std::ifstream{group / "cpu.max"} >> quota >> period)) {
      quota = kernel_figure(group / "cpu.cfs_quota_us").value_or(0);
      period = kernel_figure(group / "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) least = std::min(least, (quota + period - 1) / period);
  }
  return std::max<unsigned>(least, 1);
}

}  // namespace cupola::detail
