#include "transport/verbs/queue_group.hpp"

#include <algorithm>
#include <cerrno>

#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

result<std::shared_ptr<queue_group>> queue_group::create(
    std::shared_ptr<completion_channel> channel, std::size_t srq_shares) {
  auto& owner = channel->owner();
  const auto& limits = owner.limits();
  const auto spare = [&] { return std::max<std::size_t>(max_extra + reserve, srq_shares); };
  const auto receives = [&] { return srq_shares * reserve + spare(); };
  const auto entries = [&] { return srq_shares * send_slots + receives(); };
  while (srq_shares != 0 && (std::cmp_greater(receives(), limits.max_srq_wr) ||
                             std::cmp_greater(entries(), limits.max_cqe))) {
    srq_shares /= 2;
  }
  if (srq_shares == 0 || limits.max_srq == 0 || std::cmp_less(limits.max_qp_wr, send_slots) ||
      limits.max_sge < 2) {
    return fail(errc::unreachable,
                "the RDMA device has no shared receive queues, or only very small queues; use the "
                "transport ud");
  }
  auto made = std::make_shared<queue_group>();
  made->srq_shares_ = srq_shares;
  made->unshared_ = made->spare_ = static_cast<std::uint32_t>(spare());
  made->zeros_ = map_private(packet_bytes);
  return made->completions_.create(std::move(channel), entries())
      .and_then([&] { return made->slots_.create(owner, receives(), packet_bytes); })
      .and_then([&] {
        return owner.register_memory({made->zeros_.get(), packet_bytes},
                                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
      })
      .and_then([&](registration zeros) {
        made->zeros_region_ = std::move(zeros);
        auto wanted = ibv_srq_init_attr{nullptr, {static_cast<std::uint32_t>(receives()), 1, 0}};
        made->queue_.reset(::ibv_create_srq(owner.protection_domain(), &wanted));
        return made->queue_ ? made->post_recycled()
                            : fail_system(errc::transport_unavailable, "ibv_create_srq", errno);
      })
      .map([&] { return made; });
}

void queue_group::leave(std::uint32_t number, bool was_connected) noexcept {
  members_.erase(number);
  // If a packet was half received, its receive never completes. Waiting for the device to say so
  // would hold up whoever wants a buffer back, so the group wears out and is replaced.
  maybe_lost_ += was_connected ? 1 : 0;
}

std::uint32_t queue_group::reshare(std::uint32_t held, std::uint32_t in_use, bool busy) noexcept {
  const auto fair =
      busy ? std::min(max_extra, spare_ / static_cast<std::uint32_t>(busy_members_)) : 0;
  const auto share = std::clamp(fair, in_use, held + unshared_);
  unshared_ = held + unshared_ - share;
  return share;
}

result<bool> queue_group::collect() {
  return completions_.poll([this](const ibv_wc& done) {
    if (const auto member = members_.find(done.qp_num); member != members_.end()) {
      member->second->take(done);
    } else if ((done.wr_id & receive_slots::id_bit) != 0) {
      slots_.recycle(static_cast<std::uint32_t>(done.wr_id));
    }
  });
}

bool queue_group::wake_members() {
  const auto count = ready_.size();
  for (std::size_t index = 0; index < count; ++index) {
    // By number, because one member's owner may destroy another.
    if (const auto member = members_.find(ready_.pop()); member != members_.end()) {
      member->second->wake();
    }
  }
  return count != 0;
}

} // namespace weft::detail
