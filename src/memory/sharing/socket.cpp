#include "memory/sharing/socket.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

/// A message with room for one file descriptor.
struct SocketMessage {
  explicit SocketMessage(std::span<const std::byte> bytes)
      : data{const_cast<std::byte*>(bytes.data()), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr header{};
};

/// Repeats a call that a signal interrupts, and returns how many bytes it moved.
std::size_t transfer_on(int socket, std::string_view action, const auto& call) {
  ssize_t count = call();
  while (count < 0 && errno == EINTR) count = call();
  if (count == 0) errno = ECONNRESET;
  if (count <= 0) fail_with_errno(action, fmt::format("socket {}", socket));
  return count;
}

}  // namespace

void send_with_descriptor(int socket, std::span<const std::byte> bytes, int attached) {
  SocketMessage message{bytes};
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof attached);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &attached, sizeof attached);
  bytes = bytes.subspan(transfer_on(
      socket, "send to", [&] { return ::sendmsg(socket, &message.header, MSG_NOSIGNAL); }));
  while (!bytes.empty()) {
    bytes = bytes.subspan(transfer_on(socket, "send to", [&] {
      return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }));
  }
}

Descriptor receive_with_descriptor(int socket, std::span<std::byte> bytes, std::string_view tag) {
  SocketMessage message{bytes};
  const std::string_view start{reinterpret_cast<char*>(bytes.data()), tag.size()};
  bytes = bytes.subspan(transfer_on(socket, "receive from", [&] {
    return ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  }));
  int number = -1;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof number))
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  Descriptor attached{number, "shared memory"};
  if (!attached && (message.header.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    fail_with_errno("receive a file descriptor from", fmt::format("socket {}", socket));
  }
  if (!attached || start != tag) {
    fail<FormatError>("socket {} holds another kind of message: match each receive with its send",
                      socket);
  }
  while (!bytes.empty()) {
    bytes = bytes.subspan(transfer_on(
        socket, "receive from", [&] { return ::recv(socket, bytes.data(), bytes.size(), 0); }));
  }
  return attached;
}

}  // namespace cupola::detail
