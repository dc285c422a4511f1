// fi_rma(3).

#include <boost/container/static_vector.hpp>

#include "operation_group.hpp"
#include "operations.hpp"

namespace weft::libfabric {
namespace {

template <class Byte>
using part_list = boost::container::static_vector<transfer_part<Byte>, 2 * max_iovs>;

/// Cuts the local and the remote ranges where either has a boundary. Empty if their lengths differ.
template <class Byte>
std::optional<part_list<Byte>> pair_ranges(const fi_msg_rma& message) {
  auto parts = part_list<Byte>{};
  auto locals = std::span{message.msg_iov, message.iov_count};
  auto local = std::span<std::byte>{};
  for (auto remote : std::span{message.rma_iov, message.rma_iov_count}) {
    do {
      for (; local.empty() && !locals.empty(); locals = locals.subspan(1)) {
        local = bytes_of(locals.front());
      }
      const auto size = std::min(local.size(), remote.len);
      if (size == 0 && remote.len != 0) {
        return std::nullopt;
      }
      parts.push_back({local.first(size), region_descriptor::of_alias(remote.key), remote.addr});
      local = local.subspan(size);
      remote.addr += size;
      remote.len -= size;
    } while (remote.len != 0);
  }
  return local.empty() && total_bytes(locals) == 0 ? std::optional{parts} : std::nullopt;
}

/// `Byte` is const for a write.
template <class Byte>
ssize_t access(fid_ep* self, const fi_msg_rma& message, call_flags flags) {
  constexpr bool writes = std::is_const_v<Byte>;
  if (message.iov_count > max_iovs || message.rma_iov_count > max_iovs) {
    return -FI_EINVAL;
  }
  if (has_null_buffer({message.msg_iov, message.iov_count})) {
    return -FI_EFAULT;
  }
  if (!writes) {
    flags.bits &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
  }
  const auto size = total_bytes({message.msg_iov, message.iov_count});
  const auto sending =
      transmission::begin(self, writes ? operation_kind::write : operation_kind::read,
                          FI_RMA | (writes ? FI_WRITE : FI_READ), message.addr, flags, size);
  if (sending.refusal != 0) {
    return sending.refusal;
  }
  const auto parts = pair_ranges<Byte>(message);
  if (!parts) {
    return -FI_EINVAL;
  }
  const auto options = operation_options{.fence = owner_of<endpoint>(self).fences_access()};
  const auto listed = std::span{parts->data(), parts->size()};
  const auto operation = [&] {
    if (size == 0) { // It touches nothing, so its key need not be one. The peer ignores this.
      return sending.session->out.deliver(message_ids::remote_data, {});
    }
    if constexpr (writes) {
      return sending.session->out.put(listed, options);
    } else {
      return sending.session->out.get(listed, options);
    }
  }();
  if (!flags.has(FI_REMOTE_CQ_DATA)) {
    return sending.conclude(operation.then(sending.told->on_transmitted(message.context)));
  }
  auto group = operation_group{*sending.told, message.context};
  return sending.conclude((size != 0 ? group.add(operation) : result<>{}).and_then([&] {
    return group.add_remote_data(sending.session->out, {message.data, size});
  }));
}

/// The forms that have one remote range.
template <class Byte>
ssize_t access_range(fid_ep* self, std::span<const iovec> local, fi_addr_t peer,
                     std::uint64_t address, std::uint64_t key, void* context, call_flags flags,
                     std::uint64_t data = 0) {
  if (local.size() > max_iovs) {
    return -FI_EINVAL;
  }
  const auto remote = fi_rma_iov{address, total_bytes(local), key};
  return access<Byte>(self, {local.data(), nullptr, local.size(), peer, &remote, 1, context, data},
                      flags);
}

template <class Byte>
ssize_t access_iovs(fid_ep* self, const iovec* iovs, void** /*descriptors*/, std::size_t count,
                    fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
  return access_range<Byte>(self, {iovs, count}, peer, address, key, context,
                            call_flags::defaults(self));
}

template <class Byte>
ssize_t access_buffer(fid_ep* self, const void* buffer, std::size_t size, void* /*descriptor*/,
                      fi_addr_t peer, std::uint64_t address, std::uint64_t key, void* context) {
  const auto iov = iov_of(buffer, size);
  return access_iovs<Byte>(self, &iov, nullptr, 1, peer, address, key, context);
}

template <class Byte>
ssize_t access_message(fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
  return access<Byte>(self, *message, {flags});
}

ssize_t write_data(fid_ep* self, const void* buffer, std::size_t size, void* /*descriptor*/,
                   std::uint64_t data, fi_addr_t peer, std::uint64_t address, std::uint64_t key,
                   void* context) {
  return access_range<const std::byte>(self, std::array{iov_of(buffer, size)}, peer, address, key,
                                       context, call_flags::defaults(self, FI_REMOTE_CQ_DATA),
                                       data);
}

ssize_t inject_write(fid_ep* self, const void* buffer, std::size_t size, fi_addr_t peer,
                     std::uint64_t address, std::uint64_t key) {
  return access_range<const std::byte>(self, std::array{iov_of(buffer, size)}, peer, address, key,
                                       self->fid.context, call_flags::inject());
}

ssize_t inject_write_data(fid_ep* self, const void* buffer, std::size_t size, std::uint64_t data,
                          fi_addr_t peer, std::uint64_t address, std::uint64_t key) {
  return access_range<const std::byte>(self, std::array{iov_of(buffer, size)}, peer, address, key,
                                       self->fid.context, call_flags::inject(FI_REMOTE_CQ_DATA),
                                       data);
}

} // namespace

fi_ops_rma* rma_ops() noexcept {
  static auto ops = fi_ops_rma{.size = sizeof(fi_ops_rma),
                               .read = entry_point<access_buffer<std::byte>>,
                               .readv = entry_point<access_iovs<std::byte>>,
                               .readmsg = entry_point<access_message<std::byte>>,
                               .write = entry_point<access_buffer<const std::byte>>,
                               .writev = entry_point<access_iovs<const std::byte>>,
                               .writemsg = entry_point<access_message<const std::byte>>,
                               .inject = entry_point<inject_write>,
                               .writedata = entry_point<write_data>,
                               .injectdata = entry_point<inject_write_data>};
  return &ops;
}

} // namespace weft::libfabric
