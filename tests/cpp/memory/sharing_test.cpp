#include <sys/socket.h>
#include <unistd.h>

#include "support.hpp"

namespace cupola::test {
namespace {

class Sockets : public DeviceTest {
 protected:
  Sockets() { EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data()), 0); }
  ~Sockets() override {
    for (const int end : ends_) close(end);
  }

  std::array<int, 2> ends_{};
  const std::shared_ptr<DeviceMemoryResource> pool_ = std::make_shared<DeviceMemoryResource>(
      device, DeviceMemoryResourceOptions{.ipc_enabled = true});
};

int first_int_of(const Buffer& buffer, const Stream& stream) {
  int value = 0;
  buffer.slice(0, sizeof value).copy_to(std::as_writable_bytes(std::span{&value, 1}), stream);
  return value;
}

TEST_F(Sockets, CarryBuffersThatTheSenderHasDropped) {
  // The fresh process runs this test from its start, and inherits the socket.
  constexpr const char* kSocket = "CUPOLA_TEST_SOCKET";
  if (!getenv(kSocket)) {
    const std::shared_ptr<MemoryResource> resources[] = {
        pool_, std::make_shared<VirtualMemoryResource>(device)};
    for (const auto& resource : resources) {
      const Buffer buffer = resource->allocate(4, stream);
      buffer.fill(1, stream);
      send_buffer(ends_[0], buffer);
    }
    setenv(kSocket, std::to_string(ends_[1]).c_str(), 1);
  }
  const auto receive = [&] {
    for (int i = 0; i < 2; ++i) {
      const Buffer buffer = receive_buffer(std::stoi(getenv(kSocket)), stream);
      EXPECT_TRUE(buffer.is_mapped());
      EXPECT_EQ(first_int_of(buffer, stream), 0x01010101);
    }
  };
  EXPECT_IN_FRESH_PROCESS(receive);
  unsetenv(kSocket);
  device.sync();
  device.sync();
  EXPECT_EQ(pool_->attributes().used_mem_current, 0);
}

TEST_F(Sockets, RefuseTheWrongMessageAndAClosedEnd) {
  EXPECT_REFUSED(send_buffer(ends_[0], Buffer{4, stream}), StateError, "ipc_enabled");
  send_handle(ends_[0], pool_->allocation_handle());
  EXPECT_EQ(receive_handle(ends_[1]).uuid(), pool_->uuid());
  send_handle(ends_[0], pool_->allocation_handle());
  EXPECT_REFUSED(receive_buffer(ends_[1], stream), FormatError, "another kind of message");
  close(std::exchange(ends_[0], -1));
  EXPECT_REFUSED(receive_handle(ends_[1]), FileError, "socket");
}

}  // namespace
}  // namespace cupola::test
