#include <thread>

#include <cupola/system.hpp>

#include "nvml/control.h"
#include "support.hpp"

namespace cupola::test {
namespace {

using system::EventType;

/// Scripts the simulated NVML, and refuses any other: these tests call the setters.
class ScriptedSystem : public testing::Test {
 protected:
  void SetUp() override {
    void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (nvml) set_ = reinterpret_cast<decltype(set_)>(dlsym(nvml, "cupolaSimSetScenario"));
    if (!set_) GTEST_SKIP() << "needs the simulator: it scripts NVML";
    script("{}");
  }
  void TearDown() override {
    if (set_) script("{}");
  }
  void script(const char* json) const { ASSERT_STREQ(set_(json), nullptr); }

 private:
  decltype(&cupolaSimSetScenario) set_ = nullptr;
};

TEST_F(ScriptedSystem, JudgesHealthAndAnswersAsNvidiaSmi) {
  script(R"({"devices": [{"remapped_rows": [0, 1, 0, 1]}]})");
  const system::Health health = system::Device{0}.health();
  EXPECT_EQ(health.verdict, system::Verdict::Critical);
  EXPECT_EQ(health.findings.at(0).check, "row_remapping_failed");
  const system::SmiQuery query{"index,remapped_rows.failure,power.limit"};
  EXPECT_EQ(system::csv_line(query.headings()), "index, remapped_rows.failure, power.limit [W]\n");
  EXPECT_EQ(system::csv_line(query.read().rows.at(0)), "0, Yes, 700.00 W\n");
}

TEST_F(ScriptedSystem, ManyThreadsShareAMonitorThatIsBeingServed) {
  script(R"({"events": [{"type": "xid_critical_error", "data": 48, "device": 1}]})");
  using namespace std::chrono_literals;
  const system::Monitor monitor{{.gpm = true, .timeout = 1min, .max_age = 0ms}};
  const system::MetricsServer server{monitor, "0"};
  EXPECT_THAT(server.url(), testing::StartsWith("http://127.0.0.1:"));
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      EXPECT_THAT(monitor.metrics(), testing::HasSubstr("xid=\"48\"} 1\n"));
      EXPECT_EQ(monitor.health().at(1).verdict, system::Verdict::Critical);
    }};
  }
}

TEST(System, MatchesCudaDevicesByUuid) {
  for (const Device device : Device::all()) {
    const system::Device watched = system::to_system_device(device);
    EXPECT_EQ(watched.parsed_uuid(), device.uuid());
    EXPECT_EQ(system::to_cuda_device(watched), device);
  }
}

TEST(System, SnapshotsMemoryThatAddsUp) {
  const system::DeviceSnapshot gpu = system::snapshot().devices.at(0);
  EXPECT_EQ(gpu.name, system::Device{0}.name());
  EXPECT_EQ(*gpu.memory_free + *gpu.memory_used + *gpu.memory_reserved, gpu.memory_total);
  EXPECT_EQ(gpu.pcie_rx_throughput, std::nullopt);
}

TEST_F(ScriptedSystem, GivesNothingForWhatTheHardwareLacksAndThrowsForTheRest) {
  script(R"({"devices": [{"power_mw": null, "temperature": {"error": "reset_required"}}]})");
  EXPECT_EQ(system::Device{0}.power_usage_mw(), std::nullopt);
  EXPECT_EQ(system::Device{1}.power_usage_mw(), 70000);
  EXPECT_REFUSED(system::Device{0}.gpu_temperature(), system::ResetRequiredError,
                 "failed with NVML_ERROR_RESET_REQUIRED");
}

TEST_F(ScriptedSystem, KeepsALostGpuToItsOwnEntry) {
  script(R"({"devices": [{"lost": true}, {"temperature": 71}]})");
  const auto gpus = system::snapshot().devices;
  EXPECT_EQ(gpus[0].error->status(), system::Status::GpuIsLost);
  EXPECT_EQ(gpus[0].index, 0);
  EXPECT_EQ(gpus[1].gpu_temperature, 71);
}

TEST_F(ScriptedSystem, MetersTheEnergyOfAScope) {
  script(R"({"devices": [{"energy_mj": {"sequence": [1000, 3500]}}]})");
  system::EnergyUse use;
  {
    const system::EnergyMeter meter{system::Device{0}, &use};
  }
  EXPECT_EQ(use.joules, 2.5);
}

TEST_F(ScriptedSystem, KeepsTheEventOfAStoppedWaitForTheNext) {
  script(R"({"events": [{"after_ms": 60, "type": "xid_critical_error", "data": 79}]})");
  const auto events = register_events(system::Device{0}, {EventType::XidCriticalError});
  std::stop_source stop;
  auto stopped = events.wait_async({}, stop.get_token());
  std::this_thread::sleep_for(10ms);
  stop.request_stop();

  auto event = stopped.get();  // On a busy machine it may have come before the stop.
  if (!event) event = events.wait(10s);
  ASSERT_TRUE(event);
  EXPECT_EQ(event->data, 79);
  EXPECT_FALSE(events.wait(1ms));
}

}  // namespace
}  // namespace cupola::test
