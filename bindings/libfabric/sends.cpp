#include <vector>

#include "messages.hpp"

namespace weft::libfabric {
namespace {

/// Copying a small message is quicker than having weft check the memory of a list.
[[gnu::noinline]] result<buffer<const std::byte>> gather(std::span<const iovec> parts,
                                                         std::size_t size) {
  if (size > max_inject_bytes) {
    return join_buffers<const std::byte>(parts);
  }
  auto joined = std::vector<std::byte>{};
  joined.reserve(size);
  for (const auto& part : parts) {
    const auto bytes = bytes_of(part);
    joined.insert(joined.end(), bytes.begin(), bytes.end());
  }
  return buffer<const std::byte>{std::move(joined)};
}

result<> start_send(const transmission& sending, buffer<const std::byte>&& source,
                    const fi_msg_tagged& message, bool is_tagged, call_flags flags) {
  const auto options = operation_options{
      .data = flags.has(FI_REMOTE_CQ_DATA) ? std::optional{message.data} : std::nullopt};
  if (!flags.has(confirmed_levels) && source.bytes.size() < large_message_bytes) {
    // A large one completes only once it has arrived. Relaxed: the send orders this before the end.
    sending.session->has_early_sends.store(true, std::memory_order_relaxed);
  }
  auto send = is_tagged ? sending.session->out.send_tagged(message.tag, std::move(source), options)
                        : sending.session->out.post(std::move(source), options);
  if (flags.is_inject && sending.told->tally == nullptr) {
    return send.submit(); // A failure comes as an event.
  }
  auto done = sending.told->on_transmitted(message.context);
  return flags.has(confirmed_levels) ? send.then(std::move(done))
                                     : std::move(send).until_buffer_free().then(std::move(done));
}

} // namespace

ssize_t send_message(fid_ep* self, const fi_msg_tagged& message, bool is_tagged, call_flags flags) {
  if (message.iov_count > max_iovs) [[unlikely]] {
    return -FI_EINVAL;
  }
  const auto parts = std::span{message.msg_iov, message.iov_count};
  if (has_null_buffer(parts)) [[unlikely]] {
    return -FI_EFAULT;
  }
  const auto size = total_bytes(parts);
  const auto sending =
      transmission::begin(self, is_tagged ? operation_kind::tagged_send : operation_kind::send,
                          FI_SEND | (is_tagged ? FI_TAGGED : FI_MSG), message.addr, flags, size);
  if (sending.refusal != 0) [[unlikely]] {
    return sending.refusal;
  }
  if (parts.size() == 1) [[likely]] {
    return sending.conclude(
        start_send(sending, bytes_of(parts.front()), message, is_tagged, flags));
  }
  return sending.conclude(gather(parts, size).and_then([&](buffer<const std::byte> joined) {
    return start_send(sending, std::move(joined), message, is_tagged, flags);
  }));
}

} // namespace weft::libfabric
