// fi_msg(3) and fi_tagged(3). An untagged message is described like a tagged one.
#pragma once

#include "operations.hpp"

namespace weft::libfabric {

[[nodiscard]] ssize_t send_message(fid_ep* self, const fi_msg_tagged& message, bool is_tagged,
                                   call_flags flags);

[[nodiscard]] ssize_t receive_message(fid_ep* self, const fi_msg_tagged& message, bool is_tagged,
                                      std::uint64_t flags);

/// One buffer for all of `parts`, of which there are at most max_iovs.
template <class Byte>
[[nodiscard]] result<buffer<Byte>> join_buffers(std::span<const iovec> parts) {
  auto spans = std::array<std::span<Byte>, max_iovs>{};
  std::ranges::transform(parts, spans.begin(), bytes_of);
  return buffer_list<Byte>::of(std::span{spans}.first(parts.size())).map([](const auto& list) {
    return buffer<Byte>{list};
  });
}

} // namespace weft::libfabric
