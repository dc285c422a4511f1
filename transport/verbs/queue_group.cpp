#include "transport/verbs/queue_group.hpp"

#include <algorithm>
#include <cerrno>

#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

result<std::shared_ptr<queue_group>> queue_group::create(
    std::shared_ptr<completion_channel> channel, std::size_t srq_shares, protection domain) {
  auto& owner = channel->owner();
  const auto& limits = owner.limits();
  const bool has_srq = owner.has_shared_receives();
  // One busy peer can have a whole window of packets under way, unless little may be pinned.
  const auto spare_bytes =
      std::min(owner.window_bytes(), memlock_limit().value_or(~std::size_t{0}) / 32);
  const auto credits = std::clamp<std::size_t>(
      spare_bytes / packet_bytes, link_depth::first().credits, link_depth::deepest().credits);
  srq_shares = has_srq ? srq_shares : 1;
  const auto spare = [&] { return std::max(credits, srq_shares); };
  const auto receives = [&] { return srq_shares * reserve + spare(); };
  const auto entries = [&] { return srq_shares * send_slots + receives(); };
  while (srq_shares != 0 &&
         (std::cmp_greater(receives(), has_srq ? limits.max_srq_wr : limits.max_qp_wr) ||
          std::cmp_greater(entries(), limits.max_cqe))) {
    srq_shares /= 2;
  }
  if (srq_shares == 0 || std::cmp_less(limits.max_qp_wr, send_slots) || limits.max_sge < 2) {
    return fail(errc::unreachable,
                "the RDMA device has only very small queues; use the transport ud");
  }

  auto made = std::make_shared<queue_group>();
  made->domain_ = domain;
  made->max_extra_ = static_cast<std::uint32_t>(credits) - reserve;
  made->srq_shares_ = srq_shares;
  made->unshared_ = made->spare_ = static_cast<std::uint32_t>(spare());
  made->zeros_ = map_private(packet_bytes);
  const auto create_srq = [&] {
    auto wanted = ibv_srq_init_attr{nullptr, {made->receives(), 1, 0}};
    return ::ibv_create_srq(owner.protection_domain(domain), &wanted);
  };
  return made->completions_.create(std::move(channel), entries())
      .and_then([&] { return made->slots_.create(owner, receives(), packet_bytes, domain); })
      .and_then([&] {
        return owner.register_memory({made->zeros_.get(), packet_bytes},
                                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ, domain);
      })
      .and_then([&](registration zeros) {
        made->zeros_region_ = std::move(zeros);
        return !has_srq
                   ? result<>{}
                   : owner.create_queue("ibv_create_srq", create_srq).and_then([&](ibv_srq* queue) {
                       made->queue_.reset(queue);
                       return made->post_recycled();
                     });
      })
      .map([&] { return made; });
}

void queue_group::leave(std::uint32_t number, bool was_connected) noexcept {
  members_.erase(number);
  // A packet that was half received never completes, and mlx5 discards the completions that come
  // between the last poll and the destroy. Waiting for the device's last word would hold up whoever
  // wants a buffer back. So the member's reserve is written off, and the group wears out and is
  // replaced. Should more be lost, a sender's card tries again until there is a receive.
  maybe_lost_ += was_connected || !queue_ ? reserve : 0;
}

std::uint32_t queue_group::reshare(std::uint32_t held, std::uint32_t in_use, bool busy,
                                   std::uint32_t max_credits) noexcept {
  const auto fair = busy ? std::min({max_extra_, max_credits - reserve,
                                     spare_ / static_cast<std::uint32_t>(busy_members_)})
                         : 0;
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
  is_waking_ = true;
  for (std::size_t index = 0; index < count; ++index) {
    // By number, because one member's owner may destroy another.
    if (const auto member = members_.find(ready_.pop()); member != members_.end()) {
      member->second->wake();
    }
  }
  is_waking_ = false;
  return count != 0;
}

} // namespace weft::detail
