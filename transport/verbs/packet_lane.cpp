#include "transport/verbs/packet_lane.hpp"

namespace weft::detail {

static_assert(sizeof(packet_label) == sizeof(std::uint32_t));

result<> packet_lane::account_for(packet_label label) {
  const std::uint32_t surrendered = label.kind == packet_kind::surrender ? label.count : 0;
  credit_ += label.credit;
  if (surrendered >= peer_holds_ || credit_ > link_depth::deepest().credits) {
    return fail(errc::protocol_error, "the peer broke the protocol with credit that it never had");
  }
  peer_holds_ -= surrendered;
  if (label.starved || label.kind == packet_kind::surrender) {
    set_busy(label.kind != packet_kind::surrender);
  }
  return {};
}

void packet_lane::set_busy(bool busy) noexcept {
  if (std::exchange(busy_, busy) != busy) {
    pair_->group().count_busy(busy ? 1 : -1);
  }
}

std::uint32_t packet_lane::credit_to_give() {
  auto& group = pair_->group();
  if (busy_ || share_ != 0) {
    share_ = group.reshare(share_, peer_holds_ - std::min(peer_holds_, queue_group::reserve), busy_,
                           pair_->peer_depth().credits);
  }
  if (group.must_post() && !group.post_recycled()) {
    pair_->fail_with("receives cannot be posted");
    return 0;
  }
  return queue_group::reserve + share_ - peer_holds_;
}

void packet_lane::send(packet_label label, const_bytes copied, const_bytes from_log, work purpose) {
  auto elements = std::array<ibv_sge, 2>{};
  std::size_t count = 0;
  if (!copied.empty()) {
    auto* staged = pair_->staging().data();
    elements[count++] = element_of({staged, copy_bytes(staged, copied)}, pair_->log_region());
  }
  if (!from_log.empty()) {
    elements[count++] = element_of(from_log, pair_->log_region());
  }
  label.credit = static_cast<std::uint8_t>(credit_to_give());
  peer_holds_ += label.credit;
  label.starved = --credit_ == 1 && label.kind != packet_kind::credit;
  pair_->send(std::span{elements}.first(count), std::bit_cast<std::uint32_t>(label), purpose);
}

void packet_lane::send_frames(const_bytes copied, const_bytes from_log, std::size_t left_out,
                              work purpose) {
  send(packet_label{.kind = packet_kind::frames, .count = static_cast<std::uint16_t>(left_out)},
       copied, from_log, purpose);
}

void packet_lane::send_queued(work purpose) {
  for (; !queued_.empty() && can_send(); queued_.drop_front()) {
    const auto& next = queued_.front();
    send(packet_label{.kind = next.kind}, std::span{next.bytes}.first(next.size), {}, purpose);
  }
}

void packet_lane::give_credit(work purpose) {
  // Only once the peer is down to half, so that two sides do not answer each other for ever.
  const auto more = credit_to_give();
  if (more >= std::max(peer_holds_, 2U) && credit_ != 0 && has_slot()) {
    send(packet_label{.kind = packet_kind::credit}, {}, {}, purpose);
  }
}

void packet_lane::surrender_spare_credit() {
  if (credit_ > queue_group::reserve && has_slot()) {
    const auto spare = std::exchange(credit_, queue_group::reserve) - queue_group::reserve;
    send(packet_label{.kind = packet_kind::surrender, .count = static_cast<std::uint16_t>(spare)},
         {}, {}, {});
  }
  queued_.trim();
}

void packet_lane::close() noexcept {
  set_busy(false);
  share_ = pair_->group().reshare(share_, 0, false, queue_group::reserve);
}

} // namespace weft::detail
