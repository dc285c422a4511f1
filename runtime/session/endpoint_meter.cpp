#include "runtime/session/endpoint_meter.hpp"

namespace weft::detail {

void endpoint_meter::publish(const endpoint_reading& now) {
  auto& shard = *counters_;
  const auto flag = [](bool set) { return set ? 1U : 0U; };
  const auto count = [&](const endpoint_reading& reading, std::uint64_t from, std::uint64_t to) {
    if (reading.status != endpoint_status::closed) {
      shard.endpoints[reading.status].move(from, to);
      shard.on(reading.link).links.move(from, to);
      shard.on(reading.link)
          .fallback_links.move(from & flag(reading.fallback), to & flag(reading.fallback));
      shard.unlisted_endpoints.move(from & flag(cell_ == nullptr), to & flag(cell_ == nullptr));
    }
  };
  count(last_, 1, 0);
  publish_for_peer(now);
  count(now, 0, 1);
  shard.stalled_endpoints.move(flag(last_.stalled), flag(now.stalled));
  shard.send_credit_bytes.move(last_.credit_bytes, now.credit_bytes);
  shard.send_backlog_bytes.move(last_.figures[peer_figures::send_backlog],
                                now.figures[peer_figures::send_backlog]);
  shard.receive_backlog_bytes.move(last_.figures[peer_figures::receive_backlog],
                                   now.figures[peer_figures::receive_backlog]);
  last_ = now;
}

void endpoint_meter::publish_for_peer(const endpoint_reading& now) {
  auto before = last_.figures;
  // Levels go with the endpoint. What it has counted stays while the peer has another.
  const auto drop_levels = [&] {
    for (std::size_t index = peer_figures::send_backlog; index < peer_figures::count; ++index) {
      if (const auto level = std::exchange(before[index], 0); cell_ != nullptr) {
        cell_->figures[index] -= level;
      }
    }
  };
  if (cell_ == nullptr || peer_ != next_peer_) {
    drop_levels();
    leave_peer();
    peer_ = next_peer_;
    cell_ =
        now.status != endpoint_status::closed ? counters_->peers.join(peer_, max_peers_) : nullptr;
  }
  for (std::size_t index = 0; cell_ != nullptr && index < peer_figures::count; ++index) {
    cell_->figures[index] += now.figures[index] - before[index];
  }
  if (now.status == endpoint_status::closed) {
    leave_peer();
  }
}

void endpoint_meter::leave_peer() {
  if (std::exchange(cell_, nullptr) != nullptr) {
    counters_->peers.leave(peer_);
  }
}

} // namespace weft::detail
