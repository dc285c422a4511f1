#include "transport/protocol/datagram_stream.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t min_window = 2;
constexpr std::uint64_t reordering_allowed = 3;
constexpr duration first_timeout = 20ms;
constexpr duration min_timeout = 1ms;
constexpr duration max_timeout = 250ms;

static_assert(sizeof(datagram_header) == 32);

} // namespace

bool datagram_stream::can_write() const noexcept {
  return unacknowledged_.size() < max_window && in_flight_ + due_ < window_;
}

std::size_t datagram_stream::write(std::span<const const_bytes> parts) {
  auto bytes = std::vector<std::byte>{};
  if (!spare_buffers_.empty()) {
    bytes = std::move(spare_buffers_.back());
    spare_buffers_.pop_back();
    bytes.clear();
  }
  for (auto part : parts) {
    part = part.first(std::min(part.size(), segment_bytes_ - bytes.size()));
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  const auto size = bytes.size();
  unacknowledged_.push({std::move(bytes)});
  ++due_;
  return size;
}

datagram_header datagram_stream::header_for(datagram_header::type what) {
  acknowledgement_owed_ = false;
  return {.held = held_bits_, .expected = expected_, .what = what};
}

std::optional<datagram_stream::outgoing> datagram_stream::poll_segment(time_point now) {
  if (due_ == 0 || in_flight_ >= window_) {
    return std::nullopt;
  }
  const auto next = std::ranges::find(unacknowledged_, fate::due, &segment::state);
  next->state = fate::in_flight;
  next->turn = ++turns_;
  next->sent_at = now;
  --due_;
  ++in_flight_;
  deadline_ = std::min(deadline_, now + timeout());

  auto header = header_for(datagram_header::type::segment);
  header.sequence = first_ + static_cast<std::uint32_t>(next - unacknowledged_.begin());
  header.size = static_cast<std::uint32_t>(next->bytes.size());
  return outgoing{header, next->bytes, next->tries++ != 0};
}

std::optional<datagram_stream::outgoing> datagram_stream::poll_acknowledgement() {
  return acknowledgement_owed_
             ? std::optional{outgoing{header_for(datagram_header::type::acknowledgement)}}
             : std::nullopt;
}

duration datagram_stream::timeout() const noexcept {
  const auto usual =
      round_trip_ ? std::max(min_timeout, *round_trip_ + 4 * variation_) : first_timeout;
  return std::min(max_timeout, usual * (1U << std::min(timeouts_, 8U)));
}

void datagram_stream::note_arrival(segment& arrived, time_point now) {
  if (arrived.state == fate::arrived) {
    return;
  }
  --(arrived.state == fate::due ? due_ : in_flight_);
  arrived.state = fate::arrived;
  if (arrived.tries == 1) { // Otherwise there is no telling which try it was.
    const auto sample = now - arrived.sent_at;
    const auto before = round_trip_.value_or(sample);
    variation_ = round_trip_ ? variation_ + (std::chrono::abs(sample - before) - variation_) / 4
                             : sample / 2;
    round_trip_ = before + (sample - before) / 8;
    latest_arrived_turn_ = std::max(latest_arrived_turn_, arrived.turn);
  }
  if (window_ < max_window && (window_ < threshold_ || ++growth_ >= window_)) {
    ++window_;
    growth_ = 0;
  }
  timeouts_ = 0;
  deadline_ = in_flight_ == 0 ? never : now + timeout();
}

void datagram_stream::note_loss(segment& lost) {
  lost.state = fate::due;
  ++due_;
  --in_flight_;
  if (lost.turn > recovery_turn_) {
    recovery_turn_ = turns_;
    window_ = threshold_ = std::max(min_window, window_ / 2);
  }
}

bool datagram_stream::handle_acknowledgement(const datagram_header& header, time_point now) {
  const auto covered = static_cast<std::int32_t>(header.expected - first_);
  if (covered < 0) {
    return true; // It was overtaken.
  }
  const auto count = static_cast<std::size_t>(covered);
  if (count > unacknowledged_.size() || (count != 0 && unacknowledged_[count - 1].tries == 0)) {
    return false;
  }
  for (; first_ != header.expected; ++first_) {
    note_arrival(unacknowledged_.front(), now);
    spare_buffers_.push_back(unacknowledged_.pop().bytes);
  }
  for (std::size_t index = 1; header.held != 0 && index < unacknowledged_.size(); ++index) {
    if ((header.held >> (index - 1) & 1U) != 0 && unacknowledged_[index].tries != 0) {
      note_arrival(unacknowledged_[index], now);
    }
  }
  for (std::size_t index = 0; header.held != 0 && index < unacknowledged_.size(); ++index) {
    if (auto& each = unacknowledged_[index];
        each.state == fate::in_flight && each.turn + reordering_allowed <= latest_arrived_turn_) {
      note_loss(each);
    }
  }
  return true;
}

void datagram_stream::handle_time(time_point now) {
  if (now < deadline_) {
    return;
  }
  deadline_ = never;
  if (in_flight_ == 0) {
    return;
  }
  for (auto& each : unacknowledged_) {
    if (each.state == fate::in_flight) {
      note_loss(each);
    }
  }
  window_ = min_window;
  ++timeouts_;
}

bool datagram_stream::handle_segment(const datagram_header& header, const_bytes payload) {
  acknowledgement_owed_ = true; // For a repeat too: the last one may have been lost.
  const auto ahead = header.sequence - expected_; // Huge for one that has been delivered.
  if (ahead == 0) {
    ++expected_;
    held_bits_ >>= 1U;
  } else if (ahead < max_window) {
    held_.try_emplace(header.sequence, payload.begin(), payload.end());
    held_bits_ |= std::uint64_t{1} << (ahead - 1);
  }
  return ahead == 0;
}

std::optional<std::vector<std::byte>> datagram_stream::take_held() {
  auto next = held_.extract(expected_);
  if (!next) {
    return std::nullopt;
  }
  ++expected_;
  held_bits_ >>= 1U;
  acknowledgement_owed_ = true;
  return std::move(next.mapped());
}

void datagram_stream::trim() {
  unacknowledged_.trim();
  spare_buffers_ = decltype(spare_buffers_){};
}

} // namespace weft::detail
