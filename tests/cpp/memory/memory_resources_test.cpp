#include <cupola/pmr.hpp>

#include "support.hpp"

namespace cupola::test {
namespace {

using Resources = DeviceTest;

constexpr std::size_t kVirtualPage = std::size_t{2} << 20;

TEST_F(Resources, APoolOfItsOwnLastsAsLongAsItsBuffers) {
  auto pool = std::make_shared<DeviceMemoryResource>(device, DeviceMemoryResourceOptions{});
  const Array<int> values{250, stream, *pool};
  EXPECT_TRUE(pool->is_handle_owned());
  EXPECT_EQ(pool->attributes().used_mem_current, 1000U);
  EXPECT_REFUSED(pool->allocation_handle(), StateError, "not IPC-enabled");
  pool.reset();
  values.fill(3, stream);
  EXPECT_EQ(value_of(values), 3);
}

TEST_F(Resources, APeerCanBeGivenAccessAndLoseIt) {
  if (Device::count() < 2 || !Device{1}.can_access_peer(device)) GTEST_SKIP() << "needs a peer";
  const auto pool = std::make_shared<DeviceMemoryResource>(device, DeviceMemoryResourceOptions{});
  pool->set_peer_accessible_by(std::vector{device, Device{1}});
  EXPECT_THAT(pool->peer_accessible_by(), ElementsAre(Device{1}));
  pool->set_peer_accessible_by({});
  EXPECT_TRUE(pool->peer_accessible_by().empty());
}

TEST_F(Resources, KernelsReachAPinnedPool) {
  const Array<int> value{1, stream, *std::make_shared<PinnedMemoryResource>()};
  stream.sync();
  value.host_span()[0] = 2;
  launch(stream, kOneThread, kernel("add"), value, 3);
  stream.sync();
  EXPECT_EQ(value.host_span()[0], 5);
}

TEST_F(Resources, ManagedMemoryTakesAdvice) {
  NEEDS_SIMULATOR("managed memory is not to be run on a real GPU");
  const auto pool = std::make_shared<ManagedMemoryResource>(
      ManagedMemoryResourceOptions{.preferred_location = device});
  EXPECT_EQ(pool->preferred_location(), Location{device});
  const ManagedBuffer buffer{pool->allocate(4, stream)};
  buffer.set_accessed_by(std::vector<Location>{device, Host{}});
  buffer.prefetch(Host{0}, stream);
  EXPECT_THAT(buffer.accessed_by(), testing::UnorderedElementsAre(Location{device}, Location{}));
  EXPECT_EQ(buffer.last_prefetch_location(), Location{Host{0}});
  NEEDS_CUDA(13000, "discarding");
  EXPECT_REFUSED(ManagedBuffer(Buffer{4, stream}).discard(stream), ValueError, "managed-memory");
}

TEST_F(Resources, ABatchOfCopiesMustBeIndependent) {
  const Array<int> values{std::vector{1, 2, 0, 0}, stream};
  const auto cell = [&](std::size_t index) { return values.slice(index, 1).buffer(); };
  copy_batch(stream, std::vector{cell(0), cell(1)}, std::vector{cell(3), cell(2)});
  EXPECT_THAT(values.to_vector(stream), ElementsAre(1, 2, 2, 1));
  EXPECT_REFUSED(copy_batch(stream, std::vector{cell(0), cell(1)}, std::vector{cell(1), cell(2)}),
                 ValueError, "overlaps");
}

TEST_F(Resources, VirtualMemoryGrowsInPlaceManyTimes) {
  const auto resource = std::make_shared<VirtualMemoryResource>(device);
  Buffer buffer = resource->allocate(1, stream, 100 * kVirtualPage);
  const std::uintptr_t address = buffer.handle();
  buffer.fill(1, stream);
  for (int i = 0; i < 99; ++i) buffer = resource->modify_allocation(buffer, buffer.size() + 1);
  EXPECT_EQ(buffer.handle(), address);
  buffer = resource->modify_allocation(buffer, buffer.size() + 1);
  EXPECT_NE(buffer.handle(), address);
  EXPECT_EQ(buffer.size(), 101 * kVirtualPage);
  EXPECT_EQ(value_of(Array<int>{buffer.slice(0, 4)}), 0x01010101);
}

TEST_F(Resources, ADescriptorKeepsVirtualMemoryAlive) {
  const auto resource = std::make_shared<VirtualMemoryResource>(device);
  Buffer original = resource->allocate(1, stream);
  original.fill(2, stream);
  const VirtualMemoryFdBufferDescriptor descriptor = resource->export_buffer(original);
  original.close();
  const Buffer imported = resource->import_buffer(descriptor, stream);
  EXPECT_TRUE(imported.is_mapped());
  EXPECT_EQ(value_of(Array<int>{imported.slice(0, 4)}), 0x02020202);
}

TEST_F(Resources, AMappedPoolChecksWhatItImports) {
  NEEDS_SIMULATOR("it maps a pool in the process that made it");
  const auto pool = std::make_shared<DeviceMemoryResource>(
      device, DeviceMemoryResourceOptions{.ipc_enabled = true});
  const Array<int> values{2, stream, *pool};
  values.copy_from(std::vector{5, 6}, stream);
  const auto mapped =
      DeviceMemoryResource::from_allocation_handle(device, pool->allocation_handle());
  EXPECT_EQ(DeviceMemoryResource::from_allocation_handle(device, pool->allocation_handle()),
            mapped);
  EXPECT_REFUSED(PinnedMemoryResource::from_allocation_handle(pool->allocation_handle()), TypeError,
                 "another kind");
  stream.sync();
  const long before = live("allocation");

  IPCBufferDescriptor descriptor = pool->export_buffer(values.slice(1, 1).buffer());
  EXPECT_EQ(value_of(Array<int>{mapped->import_buffer(descriptor, stream)}), 6);
  for (const std::size_t size : {std::size_t{5}, SIZE_MAX}) {
    descriptor.size = size;
    EXPECT_REFUSED(mapped->import_buffer(descriptor, stream), ValueError, "exceed");
  }
  EXPECT_EQ(live("allocation"), before);
}

/// A resource written from nothing: it hands out one slab from front to back.
class BumpResource final : public MemoryResource {
 public:
  explicit BumpResource(Buffer slab) : slab_(std::move(slab)) {}

  std::uintptr_t allocate_address(std::size_t size, const Stream&) override {
    const std::uintptr_t address = slab_.slice(next_, size).handle();
    next_ += size;
    in_use += size;
    return address;
  }
  void deallocate(std::uintptr_t, std::size_t size, const Stream&) override { in_use -= size; }
  bool is_device_accessible() const override { return true; }
  bool is_host_accessible() const override { return false; }
  int device_id() const override { return slab_.device_id(); }

  std::size_t in_use = 0;

 private:
  Buffer slab_;
  std::size_t next_ = 0;
};

TEST_F(Resources, ASubclassCanServeTheDevice) {
  const auto original = default_memory_resource(device);
  const auto bump = std::make_shared<BumpResource>(Buffer{8, stream});
  set_default_memory_resource(device, bump);
  {
    const Array<int> first = zeroed_int();
    const Array<int> second = zeroed_int();
    launch(stream, kOneThread, kernel("add"), second, 4);
    EXPECT_EQ(value_of(second), 4);
    EXPECT_EQ(second.data(), first.data() + 1);
    EXPECT_REFUSED(zeroed_int(), ValueError, "do not lie within");
    EXPECT_EQ(bump->in_use, 8U);
  }
  EXPECT_EQ(bump->in_use, 0U);
  set_default_memory_resource(device, original);
}

TEST_F(Resources, PmrContainersLiveInPinnedMemory) {
  const auto pool = std::make_shared<PinnedMemoryResource>(PinnedMemoryResourceOptions{});
  PmrAdaptor legacy{stream};
  PmrAdaptor pooled{stream, pool};
  for (PmrAdaptor* adaptor : {&legacy, &pooled}) {
    std::pmr::vector<int> values{adaptor};
    for (int i = 0; i < 5; ++i) values.push_back(i);
    launch(stream, kOneThread, kernel("add"), &values.back(), 10);
    stream.sync();
    EXPECT_THAT(values, ElementsAre(0, 1, 2, 3, 14));

    void* aligned = adaptor->allocate(1, 1 << 16);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned) % (1 << 16), 0U);
    adaptor->deallocate(aligned, 1, 1 << 16);
  }
  EXPECT_EQ(pool->attributes().used_mem_current, 0U);
  EXPECT_REFUSED(PmrAdaptor(stream, default_memory_resource(device)), ValueError,
                 "host-accessible");
}

}  // namespace
}  // namespace cupola::test
