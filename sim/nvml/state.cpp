#include "nvml/state.hpp"

#include <pthread.h>

#include <cstring>
#include <fstream>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>

#include "nvml/control.h"

namespace cupola::sim::nvml {
namespace {

// Handles look like pointers, but lie where no process can map memory.
constexpr uintptr_t kFirstDeviceHandle = 0x8200'0000'0000;
constexpr uintptr_t kHandlesPerBoard = kMigSlots + 1;
constexpr size_t kLargestScenario = size_t{16} << 20;

std::string read_scenario_file(const std::string& path) {
  std::ifstream file{path};
  std::string text;
  for (char byte = 0; text.size() <= kLargestScenario && file.get(byte);) text += byte;
  if (text.size() > kLargestScenario) throw std::invalid_argument("it is larger than 16 MiB");
  if (!file.eof()) throw std::invalid_argument(std::strerror(errno));
  return text;
}

void load(std::string_view json) {
  const Machine machine = read_machine();
  state().scenario = parse_scenario(json, machine.boards);
  state().machine = machine;
  state().is_loaded = true;
}

void load_from_environment() {
  const std::string path{variable("CUPOLA_SIM_SCENARIO")};
  try {
    load(path.empty() ? "{}" : read_scenario_file(path));
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "cupola simulator: {}{}\n",
               path.empty() ? "" : fmt::format("CUPOLA_SIM_SCENARIO is {}: ", path), error.what());
    throw Refusal{NVML_ERROR_INVALID_ARGUMENT};
  }
}

void refuse_if_scripted(const char* function) {
  const auto& failures = state().scenario.failures;
  if (const auto found = failures.find(function); found != failures.end()) {
    throw Refusal{found->second};
  }
}

/// An older NVML does not export these. Bindings report that with the same status.
void refuse_if_later(std::string_view function) {
  constexpr std::pair<std::string_view, int> kSince[] = {
      {"nvmlDeviceGetClockOffsets", 12050},       {"nvmlDeviceGetDriverModel_v2", 12050},
      {"nvmlSystemGetDriverBranch", 12060},       {"nvmlDeviceGetCoolerInfo", 12080},
      {"nvmlDeviceGetDramEncryptionMode", 12080}, {"nvmlDeviceGetFanSpeedRPM", 12080},
      {"nvmlDeviceGetMarginTemperature", 12080},  {"nvmlDeviceGetPlatformInfo", 12080},
      {"nvmlDeviceGetTemperatureV", 12080},       {"nvmlSystemEventSetCreate", 12090},
      {"nvmlDeviceGetAddressingMode", 13000},     {"nvmlDeviceGetRepairStatus", 13000}};
  for (const auto& [name, cuda] : kSince)
    require(release().cuda >= cuda || name != function, NVML_ERROR_FUNCTION_NOT_FOUND);
}

Board& board_of(nvmlDevice_t handle) {
  const uintptr_t index =
      (reinterpret_cast<uintptr_t>(handle) - kFirstDeviceHandle) / kHandlesPerBoard;
  require(index < state().scenario.boards.size());
  return state().scenario.boards[index];
}

nvmlReturn_t locked(const std::function<void()>& body) {
  const std::lock_guard lock{state().mutex};
  try {
    body();
    return NVML_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return NVML_ERROR_MEMORY;
  }
}

}  // namespace

State& state() {
  static State& instance = *[] {
    pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); },
                   [] {
                     state().users = 0;  // A child must start NVML for itself.
                     state().mutex.unlock();
                   });
    return new State;
  }();
  return instance;
}

nvmlReturn_t call(const char* function, const std::function<void()>& body) {
  return locked([&] {
    require(state().users > 0, NVML_ERROR_UNINITIALIZED);
    refuse_if_later(function);
    refuse_if_scripted(function);
    body();
  });
}

nvmlReturn_t call(const char* function, nvmlDevice_t device,
                  const std::function<void(const Gpu&)>& body) {
  int64_t delay_ms = 0;
  locked([&] { delay_ms = board_of(device).read("delay_ms").number(); });
  if (delay_ms > 0) std::this_thread::sleep_for(std::chrono::milliseconds{delay_ms});
  return call(function, [&] { body(to_gpu(device)); });
}

Answer& Gpu::operator[](std::string_view key) const {
  require(!mig_slot);
  return board.read(key);
}

Gpu to_gpu(nvmlDevice_t handle) {
  const uintptr_t number = reinterpret_cast<uintptr_t>(handle) - kFirstDeviceHandle;
  Gpu gpu{static_cast<int>(number / kHandlesPerBoard), std::nullopt, board_of(handle)};
  require(gpu["lost"].number() == 0, NVML_ERROR_GPU_IS_LOST);
  if (const unsigned instance = number % kHandlesPerBoard; instance != 0) {
    gpu.mig_slot = instance - 1;
    require(instance <= gpu.board.mig_slices.size() && gpu.slices() != 0);
  }
  return gpu;
}

nvmlDevice_t to_handle(int index, std::optional<unsigned> mig_slot) {
  return reinterpret_cast<nvmlDevice_t>(kFirstDeviceHandle + index * kHandlesPerBoard +
                                        (mig_slot ? *mig_slot + 1 : 0));
}

void put_text(const std::string& text, char* buffer, unsigned capacity) {
  require(buffer != nullptr);
  require(text.size() < capacity, NVML_ERROR_INSUFFICIENT_SIZE);
  std::memcpy(buffer, text.c_str(), text.size() + 1);
}

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  return locked([] {
    if (!state().is_loaded) load_from_environment();
    refuse_if_scripted("nvmlInit_v2");
    ++state().users;
  });
}

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown() {
  return call(__func__, [] { --state().users; });
}

const char* nvmlErrorString(nvmlReturn_t status) { return status_name(status); }

const char* cupolaSimSetScenario(const char* json) {
  thread_local std::string problem;
  const std::lock_guard lock{state().mutex};
  try {
    load(json);
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}

}  // extern "C"
}  // namespace cupola::sim::nvml
