#include "system/processes.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <clocale>
#include <fstream>

#include <fmt/core.h>
#include <cupola/system/device.hpp>
#include <cupola/system/driver.hpp>

#include "system/asking.hpp"

namespace cupola::detail {
namespace {

/// Under WSL, NVML garbles names in any other locale.
class PlainLocale {
 public:
  PlainLocale() {
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    before_ = uselocale(plain);
  }
  PlainLocale(const PlainLocale&) = delete;
  ~PlainLocale() { uselocale(before_); }

 private:
  locale_t before_;
};

bool is_in_first_pid_namespace() {
  constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;  // The kernel's PROC_PID_INIT_INO.
  struct stat status{};
  return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == kFirstPidNamespace;
}

/// The driver may number processes as the host does, and NVML then names whichever process has
/// that number in this container. So a name counts only if its process has loaded the driver.
bool could_be_a_gpu_process(unsigned pid) {
  std::ifstream maps{fmt::format("/proc/{}/maps", pid)};
  if (!maps) return is_in_first_pid_namespace();  // Another user's, or gone.
  for (std::string line; std::getline(maps, line);) {
    for (const char* library : {"/libcuda.so", "/libnvidia-gl", "/libnvidia-egl", "/nvidia_drv"}) {
      if (line.find(library) != std::string::npos) return true;
    }
  }
  return false;
}

std::optional<std::string> ask_process_name(unsigned pid) {
  const PlainLocale locale;
  const auto& read = nvml().nvmlSystemGetProcessName;
  std::array<char, 4097> name{};
  const nvmlReturn_t status = read.attempt(pid, name.data(), name.size() - 1);
  if (status == NVML_ERROR_NOT_FOUND || !read.is_supported(status) || name[0] == '\0') return {};
  return name.data();
}

template <class Function>
std::optional<std::vector<system::ProcessInfo>> ask_processes(const Function& function,
                                                              nvmlDevice_t device) {
  const PlainLocale locale;  // Listing fills NVML's cache of names.
  const auto listed = ask_list(function, device);
  if (!listed) return std::nullopt;
  std::vector<system::ProcessInfo> processes;
  for (const nvmlProcessInfo_t& process : *listed) {
    processes.push_back({process.pid, unless_absent(process.usedGpuMemory),
                         unless_absent(process.gpuInstanceId),
                         unless_absent(process.computeInstanceId)});
  }
  return processes;
}

/// Without their names. A process that two of NVML's lists have appears once.
std::optional<std::vector<system::ProcessSnapshot>> all_processes(system::Device device) {
  using Process = system::ProcessSnapshot;
  std::optional<std::vector<Process>> all;
  const auto merge = [&](const auto& listed, bool Process::* kind) {
    if (!listed) return;
    if (!all) all.emplace();
    for (const system::ProcessInfo& process : *listed) {
      auto found = std::ranges::find_if(*all, [&](const Process& other) {
        return !(other.*kind) && other.pid == process.pid &&
               other.gpu_instance_id == process.gpu_instance_id;
      });
      if (found == all->end()) found = all->insert(found, Process{process});
      (*found).*kind = true;
      found->is_compute |= found->is_mps;
    }
  };
  merge(device.compute_processes(), &Process::is_compute);
  merge(device.mps_processes(), &Process::is_mps);
  merge(device.graphics_processes(), &Process::is_graphics);
  return all;
}

bool is_listed_on(int index, unsigned pid) {
  try {
    const auto processes = all_processes(system::Device{index});
    return processes && std::ranges::count(*processes, pid, &system::ProcessInfo::pid) > 0;
  } catch (const system::NvmlError&) {
    return false;
  }
}

std::optional<std::string> listed_process_name(unsigned pid) {
  try {
    return could_be_a_gpu_process(pid) ? ask_process_name(pid) : std::nullopt;
  } catch (const system::NvmlError&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::vector<system::ProcessSnapshot>> named_processes(system::Device device) {
  auto processes = all_processes(device);
  if (!processes) return std::nullopt;
  for (system::ProcessSnapshot& process : *processes) {
    process.name = listed_process_name(process.pid);
  }
  return processes;
}

}  // namespace cupola::detail

namespace cupola::system {

std::optional<std::vector<ProcessInfo>> Device::compute_processes() const {
  return detail::ask_processes(detail::nvml().nvmlDeviceGetComputeRunningProcesses_v3, handle_);
}

std::optional<std::vector<ProcessInfo>> Device::graphics_processes() const {
  return detail::ask_processes(detail::nvml().nvmlDeviceGetGraphicsRunningProcesses_v3, handle_);
}

std::optional<std::vector<ProcessInfo>> Device::mps_processes() const {
  return detail::ask_processes(detail::nvml().nvmlDeviceGetMPSComputeRunningProcesses_v3, handle_);
}

std::string ProcessSnapshot::type() const {
  return std::string{is_mps ? "M+" : ""} + (!is_graphics ? "C" : is_compute ? "C+G" : "G");
}

std::optional<std::string> process_name(unsigned pid) {
  bool is_listed = false;
  for (int index = 0, end = Device::count(); index < end; ++index) {
    is_listed |= detail::is_listed_on(index, pid);
  }
  if (is_listed && !detail::could_be_a_gpu_process(pid)) return std::nullopt;
  return detail::ask_process_name(pid);
}

}  // namespace cupola::system
