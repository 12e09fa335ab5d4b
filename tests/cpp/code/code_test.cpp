#include <cupola/core/file.hpp>

#include "support.hpp"

namespace cupola::test {
namespace {

using Code = DeviceTest;

const ProgramOptions kHopper{.arch = "sm_90"};
constexpr const char* kScale =
    "__device__ int calls; template <class T> __global__ void scale(T* x, T a) { *x *= a; ++calls; "
    "}";

ObjectCode compile_scale(const ProgramOptions& options = {}, ProgramCache* cache = nullptr) {
  return Program{kScale}.compile(options, {.name_expressions = {"scale<int>"}, .cache = cache});
}

TEST(Programs, ShowTheLogWithFileAndLine) {
  EXPECT_REFUSED(Program{"\nint x = y;"}.compile({.name = "a.cu", .arch = "90"}), CompileError,
                 "a.cu(2): error");
}

TEST(Programs, CompileInOrderOnAPool) {
  std::vector<CompileJob> jobs;
  jobs.reserve(6);
  for (int i = 0; i < 6; ++i) {
    jobs.push_back(
        {Program{"extern \"C\" __global__ void k" + std::to_string(i) + "() {}"}, kHopper});
  }
  std::size_t reported = 0;
  const auto results =
      compile_all(jobs, {.on_progress = [&](auto done, auto) { reported = done; }});
  for (int i = 0; i < 6; ++i) EXPECT_EQ(results[i].signatures()[0].symbol, "k" + std::to_string(i));
  EXPECT_EQ(reported, 6U);

  jobs[3].program = Program{"nonsense"};
  EXPECT_THROW(compile_all(jobs), CompileError);
}

TEST(CodeFiles, OpenFromEveryReleasedVersion) {
  const ObjectCode code = ObjectCode::load(kData / "golden/code-v1.cupola");
  EXPECT_EQ(code.name(), "golden");
  EXPECT_EQ(code.arch(), "sm_75");
  EXPECT_EQ(code.symbol_mapping().at("scale<float>"), "_Z5scaleIfEvPT_S0_");
  EXPECT_EQ(code.signatures().at(0).describe(), "scale<float>(float*, float)");
}

TEST(CodeFiles, AreRefusedIfAnyByteChangesOrIsLost) {
  const std::string whole = read_file(kData / "golden/code-v1.cupola", 1 << 20);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string altered = whole;
    altered[at] ^= 0x10;
    EXPECT_THROW(ObjectCode::deserialize(altered), FormatError) << at;
    EXPECT_THROW(ObjectCode::deserialize(whole.substr(0, at)), FormatError) << at;
  }
}

TEST_F(Code, TravelsWithItsTemplatesAndChecks) {
  const TemporaryFolder folder;
  const ObjectCode original = compile_scale();
  original.save(folder / "scale.cupola");
  const ObjectCode copy = ObjectCode::load(folder / "scale.cupola");
  EXPECT_EQ(copy.code(), original.code());
  EXPECT_NE(copy, original);

  const Array<int> x{std::vector{6}, stream};
  launch(stream, kOneThread, copy.kernel("scale<int>"), x, 7);
  EXPECT_EQ(value_of(x), 42);
  EXPECT_REFUSED(launch(stream, kOneThread, copy.kernel("scale<int>"), x, 7.5F), TypeError,
                 "(int)");
  EXPECT_EQ(value_of(Array<int>{copy.global("calls")}), 1);
  EXPECT_EQ(value_of(Array<int>{original.global("calls")}), 0);
}

TEST_F(Code, ListsItsKernelsForAnUnknownName) {
  EXPECT_REFUSED(compile_scale().kernel("shift"), Error,
                 "Its kernels are: void scale<int>(int*, int)");
}

TEST_F(Code, IsLinkedAcrossUnits) {
  const auto unit = [](const char* source, CodeType target) {
    return Program{source}.compile({.relocatable_device_code = true}, {target});
  };
  for (const CodeType type : {CodeType::Ptx, CodeType::Cubin, CodeType::LtoIr}) {
    const Linker linker{{unit("__device__ int twice(int); extern \"C\" __global__ void k(int* x) { "
                              "*x = twice(*x); }",
                              type),
                         unit("__device__ int twice(int x) { return 2 * x; }", type)}};
    const Array<int> x{std::vector{21}, stream};
    const Kernel linked = linker.link().kernel("k");
    launch(stream, kOneThread, linked, x);
    EXPECT_EQ(value_of(x), 42);
    EXPECT_EQ(linked.signature().describe(), "k(int*)");
  }
}

TEST_F(Code, IsUnloadedOnceItsLastKernelHasGone) {
  NEEDS_SIMULATOR("it counts the driver's libraries");
  const long before = live("library");
  std::optional<Kernel> scale = compile_scale().kernel("scale<int>");
  EXPECT_EQ(live("library"), before + 1);
  scale.reset();
  EXPECT_EQ(live("library"), before);
}

TEST_F(Code, CanBeDroppedWhileItRuns) {
  const Array<int> flag = pinned_ints(1);
  launch(stream, kOneThread,
         ObjectCode::deserialize(kernel("add").code()->serialize()).kernel("wait_for"), flag);
  EXPECT_FALSE(stream.is_done());
  __atomic_store_n(flag.data(), 1, __ATOMIC_RELEASE);
  stream.sync();
}

TEST_F(Code, ComesBackFromEitherCache) {
  const TemporaryFolder folder;
  InMemoryProgramCache in_memory;
  FileStreamProgramCache on_disk{folder.path()};
  for (ProgramCache* cache : std::initializer_list<ProgramCache*>{&in_memory, &on_disk}) {
    compile_scale({}, cache);
    // Only a hit could give this name back.
    const std::string key = *Program{kScale}.cache_key({}, {.name_expressions = {"scale<int>"}});
    ASSERT_TRUE(cache->find(key));
    cache->store(
        key, Program{kScale}.compile({.name = "planted"}, {.name_expressions = {"scale<int>"}}));
    const ObjectCode hit = compile_scale({}, cache);
    EXPECT_EQ(hit.name(), "planted");

    const Array<int> x{std::vector{2}, stream};
    launch(stream, kOneThread, hit.kernel("scale<int>"), x, 4);
    EXPECT_EQ(value_of(x), 8);
    EXPECT_EQ(cache->size(), 1U);
  }
}

}  // namespace
}  // namespace cupola::test
