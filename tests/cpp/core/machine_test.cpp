// The limits by which parking and the compile workers size themselves, read from a copy of the
// kernel's files.

#include "core/machine.hpp"

#include <fstream>

#include "support.hpp"

namespace cupola::test {
namespace {

class ControlGroups : public testing::Test {
 protected:
  void SetUp() override { put("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB"); }

  void put(const std::string& name, const std::string& text) const {
    create_directories((root / name).parent_path());
    std::ofstream{root / name} << text << '\n';
  }
  std::uint64_t available() const { return detail::available_host_memory(root.path()); }

  TemporaryFolder root;
};

TEST_F(ControlGroups, Version1CountsTheTightestAncestorAndItsFileCache) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/slurm/job\n4:memory:/slurm/job\n0::/");
  put("sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(available(), 8000 * 1024);

  put("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "5000");
  put("sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "4000");
  put("sys/fs/cgroup/memory/slurm/memory.stat",
      "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 30");
  EXPECT_EQ(available(), 1230);

  put("sys/fs/cgroup/cpu,cpuacct/slurm/job/cpu.cfs_quota_us", "50000");
  put("sys/fs/cgroup/cpu,cpuacct/slurm/job/cpu.cfs_period_us", "100000");
  EXPECT_EQ(detail::usable_processors(root.path()), 1);
}

TEST_F(ControlGroups, AContainerSeesItsOwnGroupAtTheTop) {
  put("proc/self/cgroup", "4:memory:/docker/abc");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000");
  EXPECT_EQ(available(), 0);
}

TEST_F(ControlGroups, Version2) {
  put("proc/self/cgroup", "0::/job");
  put("sys/fs/cgroup/job/memory.max", "max");
  EXPECT_EQ(available(), 8000 * 1024);

  put("sys/fs/cgroup/job/memory.max", "5000");
  put("sys/fs/cgroup/job/memory.current", "4000");
  put("sys/fs/cgroup/job/memory.stat", "inactive_file 200\nactive_file 30");
  EXPECT_EQ(available(), 1230);
}

}  // namespace
}  // namespace cupola::test
