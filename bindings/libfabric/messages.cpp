// The shorter forms of the message calls.

#include "messages.hpp"

namespace weft::libfabric {
namespace {

fi_msg_tagged with_tag(const fi_msg& plain) noexcept {
  return {plain.msg_iov, plain.desc, plain.iov_count, plain.addr, 0, 0, plain.context, plain.data};
}

/// The tagged forms. The untagged ones call them with 0 for a tag.
template <bool IsTagged>
struct forms {
  static ssize_t receive_iovs(fid_ep* self, const iovec* iovs, void** /*descriptors*/,
                              std::size_t count, fi_addr_t from, std::uint64_t tag,
                              std::uint64_t ignore, void* context) {
    const auto flags = owner_of<endpoint>(self).receive_flags() & ~(IsTagged ? FI_MULTI_RECV : 0);
    return receive_message(self, {iovs, nullptr, count, from, tag, ignore, context, 0}, IsTagged,
                           flags);
  }

  static ssize_t receive(fid_ep* self, void* buffer, std::size_t size, void* /*descriptor*/,
                         fi_addr_t from, std::uint64_t tag, std::uint64_t ignore, void* context) {
    const auto iov = iov_of(buffer, size);
    return receive_iovs(self, &iov, nullptr, 1, from, tag, ignore, context);
  }

  static ssize_t send_iovs(fid_ep* self, const iovec* iovs, void** /*descriptors*/,
                           std::size_t count, fi_addr_t to, std::uint64_t tag, void* context) {
    return send_message(self, {iovs, nullptr, count, to, tag, 0, context, 0}, IsTagged,
                        call_flags::defaults(self));
  }

  static ssize_t send(fid_ep* self, const void* buffer, std::size_t size, void* /*descriptor*/,
                      fi_addr_t to, std::uint64_t tag, void* context) {
    const auto iov = iov_of(buffer, size);
    return send_iovs(self, &iov, nullptr, 1, to, tag, context);
  }

  static ssize_t send_data(fid_ep* self, const void* buffer, std::size_t size, void* /*descriptor*/,
                           std::uint64_t data, fi_addr_t to, std::uint64_t tag, void* context) {
    const auto iov = iov_of(buffer, size);
    return send_message(self, {&iov, nullptr, 1, to, tag, 0, context, data}, IsTagged,
                        call_flags::defaults(self, FI_REMOTE_CQ_DATA));
  }

  static ssize_t inject(fid_ep* self, const void* buffer, std::size_t size, fi_addr_t to,
                        std::uint64_t tag) {
    const auto iov = iov_of(buffer, size);
    return send_message(self, {&iov, nullptr, 1, to, tag, 0, self->fid.context, 0}, IsTagged,
                        call_flags::inject());
  }

  static ssize_t inject_data(fid_ep* self, const void* buffer, std::size_t size, std::uint64_t data,
                             fi_addr_t to, std::uint64_t tag) {
    const auto iov = iov_of(buffer, size);
    return send_message(self, {&iov, nullptr, 1, to, tag, 0, self->fid.context, data}, IsTagged,
                        call_flags::inject(FI_REMOTE_CQ_DATA));
  }
};

} // namespace

fi_ops_tagged* tagged_ops() noexcept {
  using tagged = forms<true>;
  static auto ops = fi_ops_tagged{
      .size = sizeof(fi_ops_tagged),
      .recv = entry_point<tagged::receive>,
      .recvv = entry_point<tagged::receive_iovs>,
      .recvmsg = entry_point<[](fid_ep* self, const fi_msg_tagged* message, std::uint64_t flags) {
        return receive_message(self, *message, true, flags);
      }>,
      .send = entry_point<tagged::send>,
      .sendv = entry_point<tagged::send_iovs>,
      .sendmsg = entry_point<[](fid_ep* self, const fi_msg_tagged* message, std::uint64_t flags) {
        return send_message(self, *message, true, {flags});
      }>,
      .inject = entry_point<tagged::inject>,
      .senddata = entry_point<tagged::send_data>,
      .injectdata = entry_point<tagged::inject_data>};
  return &ops;
}

fi_ops_msg* message_ops() noexcept {
  using plain = forms<false>;
  static auto ops = fi_ops_msg{
      .size = sizeof(fi_ops_msg),
      .recv = entry_point<[](auto self, auto buffer, auto size, auto descriptor, auto from,
                             auto context) {
        return plain::receive(self, buffer, size, descriptor, from, 0, 0, context);
      }>,
      .recvv = entry_point<[](auto self, auto iovs, auto descriptors, auto count, auto from,
                              auto context) {
        return plain::receive_iovs(self, iovs, descriptors, count, from, 0, 0, context);
      }>,
      .recvmsg = entry_point<[](fid_ep* self, const fi_msg* message, std::uint64_t flags) {
        return receive_message(self, with_tag(*message), false, flags);
      }>,
      .send = entry_point<[](auto self, auto buffer, auto size, auto descriptor, auto to,
                             auto context) {
        return plain::send(self, buffer, size, descriptor, to, 0, context);
      }>,
      .sendv = entry_point<[](auto self, auto iovs, auto descriptors, auto count, auto to,
                              auto context) {
        return plain::send_iovs(self, iovs, descriptors, count, to, 0, context);
      }>,
      .sendmsg = entry_point<[](fid_ep* self, const fi_msg* message, std::uint64_t flags) {
        return send_message(self, with_tag(*message), false, {flags});
      }>,
      .inject = entry_point<[](auto... arguments) { return plain::inject(arguments..., 0); }>,
      .senddata = entry_point<[](auto self, auto buffer, auto size, auto descriptor, auto data,
                                 auto to, auto context) {
        return plain::send_data(self, buffer, size, descriptor, data, to, 0, context);
      }>,
      .injectdata =
          entry_point<[](auto... arguments) { return plain::inject_data(arguments..., 0); }>};
  return &ops;
}

} // namespace weft::libfabric
