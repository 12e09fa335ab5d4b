#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <cupola/cupola.hpp>

#include "control.h"

namespace cupola::test {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

inline const std::filesystem::path kData = CUPOLA_TEST_DATA;
inline const LaunchConfig kOneThread{};

#define EXPECT_REFUSED(statement, Exception, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Exception>(HasSubstr(text)))

#define NEEDS_SIMULATOR(reason) \
  if (!simulator::is_enabled()) GTEST_SKIP() << "needs the simulator: " << reason
#define NEEDS_HARDWARE(reason) \
  if (simulator::is_enabled()) GTEST_SKIP() << "needs a real GPU: " << reason

/// Opened once, since ThreadSanitizer keeps a megabyte for every `dlopen`.
inline void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

inline int driver_version() {
  int version = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(driver_library(), "cuDriverGetVersion"))(&version);
  return version;
}

#define NEEDS_CUDA(version, reason) \
  if (driver_version() < (version)) GTEST_SKIP() << "needs a later driver: " << reason

/// A function of the driver that is in use, by its exported name.
#define DRIVER_FUNCTION(name) CUPOLA_DRIVER_SYMBOL(name)
#define CUPOLA_DRIVER_SYMBOL(name) \
  reinterpret_cast<decltype(&name)>(dlsym(cupola::test::driver_library(), #name))

/// On the simulator: how many driver objects of a kind exist, once deferred releases have run.
long live(const char* kind);

/// One of tests/data/kernels.cu, already loaded: loading waits for kernels that are running.
Kernel kernel(const char* name);

/// Fails a test that leaves another context current, or a warning that it did not take.
class DeviceTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::vector<Warning> take_warnings();
  Array<int> zeroed_int() const { return Array<int>{std::vector{0}, stream}; }
  int value_of(const Array<int>& array) const { return array.to_vector(stream)[0]; }
  Array<int> pinned_ints(std::size_t count) const;

  const Stream stream = Stream{Device{0}};
  const Device device{0};

 private:
  std::optional<Context> context_before_;
  std::mutex mutex_;
  std::vector<Warning> warnings_;
};

/// Holds up a stream until it is opened or destroyed.
class Gate {
 public:
  explicit Gate(const Stream& stream);
  Gate(const Gate&) = delete;
  ~Gate() { open(); }

  void open() const { __atomic_store_n(flag_.data(), 1, __ATOMIC_RELEASE); }

 private:
  Array<int> flag_;
};

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Runs `body` in a fresh process, which passes by exiting with 0. For faults, which are for good.
#define EXPECT_IN_FRESH_PROCESS(body)               \
  do {                                              \
    GTEST_FLAG_SET(death_test_style, "threadsafe"); \
    EXPECT_EXIT(                                    \
        {                                           \
          body();                                   \
          std::exit(testing::Test::HasFailure());   \
        },                                          \
        testing::ExitedWithCode(0), "");            \
  } while (false)

/// Waits up to ten seconds for something that another thread will bring about.
bool eventually(const std::function<bool()>& condition);

}  // namespace cupola::test
