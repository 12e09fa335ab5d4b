// Each reader of outside bytes refuses what is past its limit in docs/formats.md, with too little
// memory to have read it.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include <cuda.h>
#include <cupola/array/npy.hpp>

#include "support.hpp"

namespace cupola::test {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kGiB = 1 << 30;

/// Lets this process map only so much more while it lives.
class MemoryCap {
 public:
  explicit MemoryCap(std::uint64_t room = 64 * kMiB) {
    std::uint64_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{pages * sysconf(_SC_PAGESIZE) + room, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

template <class Number>
std::string stored(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string container_header(const char* tag, std::uint64_t payload_size) {
  return "\x89\x43UPOLA\n" + std::string(16, '\0') + tag + stored(1U) + stored(payload_size);
}

std::string npy_header(std::uint64_t bytes) {
  const std::string text =
      "{'descr': '|u1', 'fortran_order': False, 'shape': (" + std::to_string(bytes) + ",)}";
  return "\x93NUMPY" + stored<std::uint16_t>(2) + stored<std::uint32_t>(text.size()) + text;
}

class Limits : public testing::Test {
 protected:
  /// `start`, and then a hole that takes no room on the disk.
  std::filesystem::path file(const std::string& name, const std::string& start,
                             std::uint64_t zeros) const {
    write_file(folder / name, start);
    std::filesystem::resize_file(folder / name, start.size() + zeros);
    return folder / name;
  }
  std::filesystem::path container(const std::string& name, const char* tag,
                                  std::uint64_t size) const {
    return file(name, container_header(tag, size), size);
  }

  const TemporaryFolder folder;
};

TEST_F(Limits, Npy) {
  const MemoryCap cap;
  const std::uint64_t too_many = 1024 * kGiB + 1;
  EXPECT_REFUSED(load_npy(file("a", npy_header(too_many), kGiB)), FormatError, "over the limit");
  EXPECT_REFUSED(load_npy(file("a", npy_header(2 * kGiB), kGiB)), FormatError, "truncated");
  EXPECT_REFUSED(load_npy(file("a", npy_header(1), kGiB)), FormatError, "after its array");
  const std::string long_header = npy_header(0).substr(0, 8) + stored<std::uint32_t>(kGiB);
  EXPECT_REFUSED(load_npy(file("a", long_header, kGiB)), FormatError, "over the limit of 65536");
  EXPECT_REFUSED(load_npy("/dev/zero"), FormatError, "not a .npy file");
  EXPECT_EQ(load_npy(file("a", npy_header(kMiB), kMiB)).data.size(), kMiB);
}

TEST_F(Limits, CodeFiles) {
  const MemoryCap cap;
  EXPECT_REFUSED(ObjectCode::load(container("a", "CODE", kGiB + 1)), FormatError, "over the limit");
  EXPECT_REFUSED(ObjectCode::load(file("a", container_header("CODE", kGiB), kGiB / 2)), FormatError,
                 "truncated");
  EXPECT_REFUSED(ObjectCode::load("/dev/zero"), FormatError, "not a Cupola code file");
}

TEST_F(Limits, PtxElfAndSource) {
  const MemoryCap cap;
  EXPECT_REFUSED(ObjectCode::open(file("a.ptx", ".version 9.0", kGiB)), FormatError, "the limit");
  EXPECT_REFUSED(ObjectCode::from_file(CodeType::Cubin, file("a", "\177ELF", kGiB)).code(),
                 FormatError, "the limit");
  EXPECT_REFUSED(Program::from_file(file("a.cu", "//", 256 * kMiB)), FormatError, "the limit");
}

TEST_F(Limits, CacheEntries) {
  FileStreamProgramCache cache{folder.path()};
  cache.write("key", "value");
  for (const auto& entry : std::filesystem::directory_iterator{folder.path()}) {
    if (entry.path().extension() != ".cupola-entry") continue;
    container(entry.path().filename(), "CACH", 2 * kGiB + 1);
  }
  const MemoryCap cap;
  EXPECT_EQ(cache.read("key"), std::nullopt);
}

TEST_F(Limits, GraphFiles) {
  const MemoryCap cap;
  EXPECT_REFUSED(load_graph(container("a", "GRPH", 1024 * kGiB + 1)), FormatError,
                 "over the limit");
  EXPECT_REFUSED(load_graph(file("a", container_header("GRPH", 8), kGiB)), FormatError, "longer");
  EXPECT_REFUSED(load_graph("/dev/zero"), FormatError, "not a Cupola graph file");
}

TEST_F(Limits, ASymbolThatStandsForGigabytesStaysMangled) {
  // Each parameter is a pair of the one before it.
  std::string symbol = "_Z1f1PIiiE";
  for (const char earlier : std::string_view{"0123456789ABCDEFGHIJKLMNOPQRSTUV"}) {
    symbol += std::string{"S_IS"} + earlier + "_S" + earlier + "_E";
  }
  const MemoryCap cap;
  EXPECT_EQ((Signature{symbol.substr(0, 20), {}}.name()), "f");
  EXPECT_EQ((Signature{symbol, {}}.name()), symbol);
}

TEST_F(Limits, SimulatedModules) {
  NEEDS_SIMULATOR("its own reader");
  const Context context = Device{0}.context();
  ASSERT_EQ(DRIVER_FUNCTION(cuCtxPushCurrent)(context.handle()), CUDA_SUCCESS);
  const std::string fatbin = stored(0xBA55ED50U) + stored<std::uint16_t>(1) +
                             stored<std::uint16_t>(16) + stored(256 * kMiB + 1);
  CUmodule module = nullptr;
  {
    const MemoryCap cap;
    EXPECT_EQ(DRIVER_FUNCTION(cuModuleLoadData)(&module, fatbin.data()), CUDA_ERROR_INVALID_IMAGE);
  }
  {
    const MemoryCap cap{kGiB};  // A file of no known length is read as far as the limit.
    EXPECT_EQ(DRIVER_FUNCTION(cuModuleLoad)(&module, "/dev/zero"), CUDA_ERROR_INVALID_IMAGE);
  }
  CUcontext popped = nullptr;
  EXPECT_EQ(DRIVER_FUNCTION(cuCtxPopCurrent)(&popped), CUDA_SUCCESS);
}

}  // namespace
}  // namespace cupola::test
