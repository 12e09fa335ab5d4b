#pragma once

#include <span>

#include "core/descriptor.hpp"

namespace cupola::detail {

/// Sends `bytes`, which must not be empty, and a duplicate of the file descriptor `attached`.
void send_with_descriptor(int socket, std::span<const std::byte> bytes, int attached);

/// Fills `bytes`, and returns the file descriptor that came with them. Throws `FormatError` unless
/// they start with `tag`, without waiting for the rest of some shorter message.
Descriptor receive_with_descriptor(int socket, std::span<std::byte> bytes, std::string_view tag);

}  // namespace cupola::detail
