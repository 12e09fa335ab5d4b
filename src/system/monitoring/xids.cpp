#include <algorithm>

#include "system/monitoring/actions.hpp"
#include "system/monitoring/gpu_reading.hpp"

namespace cupola::detail {
namespace {

struct KnownXid {
  std::uint64_t number;
  system::XidInfo info;
};

std::span<const KnownXid> known_xids() {
  using enum system::Verdict;
  using namespace action;
  constexpr auto kDebug = "Debug the program, for example with compute-sanitizer.";
  constexpr auto kRestart = "Restart the program. If this recurs with others, test the GPU.";
  constexpr auto kNone = "Nothing, unless another error came just before.";
  static constexpr KnownXid kXids[] = {
      {8, {Warning, "the GPU stopped making progress on a program's work", kRestart}},
      {13, {Healthy, "a kernel faulted, usually by a bad address or instruction", kDebug}},
      {31, {Healthy, "a kernel or a copy touched an address that is not mapped", kDebug}},
      {32, {Warning, "commands were garbled on their way to the GPU", kReseat}},
      {38, {Warning, "the driver and the GPU's firmware disagree", kRestart}},
      {43, {Healthy, "a program's work was stopped after it faulted", kDebug}},
      {44, {Warning, "the GPU faulted while switching between programs", kRestart}},
      {45, {Healthy, "a program's work was cleared away, as when it is killed", kNone}},
      {46, {Critical, "the GPU stopped answering in time", kReset}},
      {48, {Critical, "memory had an error that ECC could not correct", kReset}},
      {54, {Critical, "a power cable of the board is not connected", kCables}},
      {61, {Warning, "a microcontroller of the GPU reported trouble", kRestart}},
      {62, {Critical, "a microcontroller of the GPU halted", kReset}},
      {63, {Warning, "bad memory was marked, to be replaced at the next reset", kReset}},
      {64, {Critical, "bad memory could not be marked for replacement", kReplace}},
      {68, {Warning, "the video decoder faulted", kRestart}},
      {69, {Healthy, "a program gave the graphics engine a bad command", kDebug}},
      {74, {Critical, "an NVLink connection failed", kLinks}},
      {79, {Critical, "the GPU can no longer be reached over PCIe", kLost}},
      {92, {Warning, "ECC is correcting memory errors unusually often", kWatch}},
      {94, {Warning, "an uncorrected memory error ended one program, and no other", kReset}},
      {95, {Critical, "an uncorrected memory error may have reached every program", kReset}},
      {109, {Warning, "switching between programs took too long", kRestart}},
      {110, {Critical, "the GPU's hardware protection tripped", kReboot}},
      {119, {Critical, "the GPU's system processor (GSP) did not answer", kReset}},
      {120, {Critical, "the GPU's system processor (GSP) faulted", kReset}},
      {121, {Warning, "the link to the CPU corrected an error", kWatch}},
      {136, {Critical, "an NVLink connection could not be set up", kLinks}},
      {137, {Healthy, "a program made a forbidden access over NVLink", kDebug}},
      {140, {Critical, "memory errors kept the driver from retiring the bad memory", kReset}},
      {143, {Critical, "the GPU failed to start", kReset}},
      {144, {Warning, "NVLink's error-handling layer reported a fault", kLinks}},
      {145, {Warning, "NVLink's routing layer reported a fault", kLinks}},
      {146, {Warning, "NVLink's transaction layer reported a fault", kLinks}},
      {147, {Warning, "NVLink's request handling reported a fault", kLinks}},
      {148, {Warning, "NVLink's power control reported a fault", kLinks}},
      {149, {Critical, "an NVLink connection went down", kLinks}},
      {150, {Critical, "NVLink's controller faulted", kLinks}},
      {154,
       {Warning, "the driver changed the recovery action that it asks for",
        "Run `cupola health` to see the action."}},
  };
  return kXids;
}

}  // namespace

std::vector<std::uint64_t> critical_xids() {
  std::vector<std::uint64_t> numbers;
  for (const auto& [number, info] : known_xids()) {
    if (info.verdict == system::Verdict::Critical) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace cupola::detail

namespace cupola::system {

XidInfo describe_xid(std::uint64_t xid) {
  const auto known = detail::known_xids();
  const auto found = std::ranges::find(known, xid, &detail::KnownXid::number);
  if (found != known.end()) return found->info;
  return {Verdict::Warning, "an error that Cupola does not know",
          "Read the kernel's log, and look the number up in NVIDIA's Xid catalogue."};
}

}  // namespace cupola::system
