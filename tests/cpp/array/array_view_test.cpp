#include <numeric>
#include <thread>

#include <cupola/array_view.hpp>

#include "support.hpp"

namespace cupola::test {
namespace {

using ArrayViews = DeviceTest;

constexpr dlpack::Device kCpu{dlpack::DeviceType::Cpu, 0};
const ArrayViewOptions kOfInts{.element = dlpack::to_data_type(DType::Int32)};

ArrayView view_on_host(std::vector<int>& values, StridedLayout layout) {
  return ArrayView::borrow(reinterpret_cast<std::uintptr_t>(values.data()), std::move(layout),
                           kOfInts, {}, kCpu);
}

TEST(DLPack, EachTypeSurvivesTheRoundTrip) {
  for (int number = 1; number <= static_cast<int>(DType::Complex128); ++number) {
    const auto dtype = static_cast<DType>(number);
    const dlpack::DataType type = dlpack::to_data_type(dtype);
    EXPECT_EQ(to_dtype(type), dtype);
    EXPECT_EQ(type.size(), size_of(dtype));
    EXPECT_EQ(dlpack::parse_data_type(to_string(type)), type);
  }
}

TEST_F(ArrayViews, AreCheckedAsKernelArguments) {
  const Array<int> values{std::vector{1, 2, 3, 4}, stream};
  const ArrayView whole{values};
  const auto part = [&](StridedLayout::Slice slice) {
    return whole.view(whole.layout().sliced({&slice, 1}), whole.element());
  };
  launch(stream, kOneThread, kernel("add"), part({.start = 2, .count = 2}), 10);
  EXPECT_THAT(values.to_vector(stream), ElementsAre(1, 2, 13, 4));

  EXPECT_REFUSED(launch(stream, kOneThread, kernel("add"), part({.count = 2, .step = 2}), 1),
                 ValueError, "not contiguous");
  EXPECT_REFUSED(launch(stream, kOneThread, kernel("add"), ArrayView{values.buffer()}, 1),
                 TypeError, "an array of int8");
}

TEST_F(ArrayViews, OnADefaultStreamAreOrderedWithAGreenContextsStream) {
  const Stream green{create_green_context({SmResource::of(device).split({}).first})};
  const Stream home = Stream::default_for(device);
  const ArrayView array = ArrayView::allocate({{1}, sizeof(int)}, kOfInts.element, home);
  // Only the view knows the stream that the array belongs to.
  const Buffer untracked = Buffer::borrow(array.address(), sizeof(int));
  untracked.fill(std::uint8_t{0}, home);
  launch(green, kOneThread, kernel("nothing"));  // Loading would wait for the gate.
  green.sync();

  const Gate gate{home};
  launch(home, kOneThread, kernel("append"), untracked, 1);
  launch(green, kOneThread, kernel("append"), array, 2);
  launch(home, kOneThread, kernel("append"), untracked, 3);
  std::this_thread::sleep_for(20ms);
  gate.open();
  home.sync();

  std::vector<int> value(1);
  view_on_host(value, array.layout()).copy_from(array, home);
  EXPECT_THAT(value, ElementsAre(123));
}

TEST_F(ArrayViews, TransposeOnTheWayToTheDeviceAndReverseOnTheWayBack) {
  std::vector<int> host(6);
  std::iota(host.begin(), host.end(), 0);
  const Array<int> values{6, stream};
  const ArrayView matrix{values.buffer(), {{3, 2}, sizeof(int)}, kOfInts};
  matrix.copy_from(view_on_host(host, {{3, 2}, {1, 3}, sizeof(int)}), stream);
  EXPECT_THAT(values.to_vector(stream), ElementsAre(0, 3, 1, 4, 2, 5));

  view_on_host(host, {{3, 2}, {-2, -1}, sizeof(int), 5}).copy_from(matrix, stream);
  EXPECT_THAT(host, ElementsAre(5, 2, 4, 1, 3, 0));
}

TEST_F(ArrayViews, AnExportedTensorOwnsTheMemoryUntilItsImportHasGone) {
  const Array<int> memory = zeroed_int();
  Owner owner = std::make_shared<int>();
  const std::weak_ptr<const void> watch = owner;
  dlpack::ManagedTensorVersioned* tensor =
      ArrayView::borrow(memory.buffer().handle(), {{1}, sizeof(int)}, kOfInts, std::move(owner))
          .to_dlpack();
  EXPECT_EQ(tensor->tensor.device.type, dlpack::DeviceType::Cuda);

  ArrayView imported = ArrayView::from_dlpack(tensor);
  GraphDefinition definition;
  definition.launch(kOneThread, kernel("add"), imported, 7);
  imported.close();
  EXPECT_FALSE(watch.expired());
  definition.instantiate().launch(stream);
  EXPECT_EQ(value_of(memory), 7);
  definition.close();
  EXPECT_TRUE(eventually([&] { return collect(), watch.expired(); }));
}

TEST(DLPack, ATensorOfAnotherMajorVersionIsDeletedAndRefused) {
  bool is_deleted = false;
  dlpack::ManagedTensorVersioned tensor{
      .version = {2, 0}, .context = &is_deleted, .deleter = [](auto* self) {
        *static_cast<bool*>(self->context) = true;
      }};
  EXPECT_REFUSED(ArrayView::from_dlpack(&tensor), ValueError, "DLPack 2");
  EXPECT_TRUE(is_deleted);
}

}  // namespace
}  // namespace cupola::test
