#include "transport/protocol/inbound.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

// Buffers asked for before their turn, so that a row of large messages flows without a gap.
constexpr std::size_t max_buffers_ahead = 8;

} // namespace

bool inbound::park(frame_header header, const std::byte* body) {
  const bool is_finish = header.type == frame_type::finish;
  if (finish_arrived_ || (!is_finish && credit_used_ > credit_) ||
      (header.type == frame_type::offer && (transfers_.size() == max_open_offers ||
                                            load<offer_body>(body).size < large_message_bytes))) {
    credit_used_ -= frame_bytes(header.size);
    --arrived_;
    return false;
  }
  if (header.type == frame_type::offer) {
    // A peer's ring can change under us, and an empty transfer would never be pulled.
    const auto size = std::max<std::uint64_t>(load<offer_body>(body).size, large_message_bytes);
    transfers_.push({arrived_ - 1, header.id, size});
  }
  finish_arrived_ = is_finish;
  backlog_.append(header, {body, header.size});
  backlog_.publish();
  advance();
  return true;
}

void inbound::resume() {
  held_ = false;
  out_of_buffers_ = false;
  advance();
}

void inbound::advance() {
  while (!held_ && !backlog_.empty()) {
    find_buffers();
    const auto* frame = backlog_.run(backlog_.head()).data();
    const auto header = load<frame_header>(frame);
    if (held_ || (header.type == frame_type::offer && transfers_.front().incomplete())) {
      return;
    }
    auto outcome = errc::none;
    if (header.type == frame_type::message) {
      outcome = host_->deliver(header.id, {frame + header_bytes, header.size}, nullptr);
    } else if (header.type == frame_type::offer) {
      outcome = deliver_transfer();
    } else if (header.type == frame_type::finish) {
      finished_ = true;
      leaving_ = (header.flags & frame_flag::leaving) != 0;
    }
    backlog_.release(backlog_.head() + frame_bytes(header.size));
    conclude(header, outcome);
  }
}

void inbound::find_buffers() {
  const auto count = std::min(transfers_.size(), max_buffers_ahead);
  for (std::size_t index = 0; index < count && !out_of_buffers_ && !held_; ++index) {
    auto& next = transfers_[index];
    if (next.number != delivered_ + index) {
      return; // A small message comes first, and its handler may decide where this one goes.
    }
    if (next.state != stage::offered) {
      continue;
    }
    auto buffer = host_->supply(next.id, next.size);
    if (buffer && buffer->bytes.size() >= next.size) {
      next.state = stage::supplied;
      next.buffer = std::move(*buffer);
    } else if (!buffer && buffer.error().code() == errc::would_block) {
      out_of_buffers_ = true;
    } else if (!buffer && buffer.error().code() == errc::no_handler && index != 0) {
      return; // The handler of one before it may yet set it.
    } else {
      next.state = stage::rejected;
      next.rejection = buffer ? errc::message_too_large : buffer.error().code();
    }
  }
}

errc inbound::deliver_transfer() {
  auto ended = transfers_.pop();
  switch (ended.state) {
    case stage::supplied:
      return host_->deliver(ended.id, ended.buffer.bytes.first(ended.size), &ended.buffer);
    case stage::rejected: return ended.rejection;
    default: return errc::none;
  }
}

void inbound::reject(message_id id, errc why) {
  ++rejections_;
  const auto notice = notice_body{delivered_, static_cast<std::uint64_t>(why)};
  replies_->reply(control_frame::of(frame_type::rejection, notice, 0, id));
  host_->rejected(id, why);
}

inbound::transfer* inbound::find_transfer(message_number number) {
  const auto found = std::ranges::find(transfers_, number, &transfer::number);
  return found == transfers_.end() ? nullptr : &*found;
}

bool inbound::handle_withdrawal(message_number message) {
  auto* open = find_transfer(message);
  if (open == nullptr) {
    return message < arrived_; // It came as a tombstone, or was delivered in time.
  }
  if (open->opened != open->landed) {
    return false; // A sender that takes back lent bytes drops the link first.
  }
  if (open->state == stage::offered) {
    out_of_buffers_ = false;
  }
  open->state = stage::withdrawn;
  open->buffer = {};
  advance();
  return true;
}

std::optional<bulk_place> inbound::poll_pull() {
  for (std::size_t index = 0; index < std::min(transfers_.size(), max_buffers_ahead); ++index) {
    auto& open = transfers_[index];
    if (open.state == stage::supplied && open.incomplete() && !open.pulled) {
      open.pulled = true;
      return bulk_place{open.number, open.landed};
    }
  }
  return std::nullopt;
}

std::optional<mutable_bytes> inbound::open_chunk(const bulk_place& place, std::size_t size) {
  auto* open = find_transfer(place.message);
  if (open == nullptr ? place.message < delivered_ : open->state == stage::withdrawn) {
    return mutable_bytes{}; // Its withdrawal overtook it.
  }
  if (open == nullptr || !open->pulled || place.offset != open->opened ||
      size > open->size - open->opened) {
    return std::nullopt;
  }
  open->opened += size;
  return open->buffer.bytes.subspan(place.offset, size);
}

void inbound::chunk_landed(message_number message, std::size_t size) {
  auto* open = find_transfer(message);
  if (open != nullptr && open->state == stage::supplied) {
    open->landed += size;
    landed_bytes_ += size;
    if (!open->incomplete()) {
      advance();
    }
  }
}

void inbound::detach() {
  for (auto& open : transfers_) {
    open.opened = open.landed;
    open.pulled = false;
  }
}

void inbound::trim() {
  backlog_.trim();
  transfers_.trim();
}

} // namespace weft::detail
