#include "transport/protocol/inbound.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

// Buffers asked for before their turn, so that a row of large messages flows without a gap.
constexpr std::size_t max_buffers_ahead = 8;

// Stands for all the failed puts of a peer that never absolves them.
constexpr auto countless_puts = ~message_number{0};

} // namespace

[[gnu::noinline]] bool inbound::park(frame_header header, const std::byte* body) {
  const auto turn_away = [&] {
    credit_used_ -= frame_bytes(header.size);
    --arrived_;
    return false;
  };
  const bool is_finish = header.type == frame_type::finish;
  const auto size = header.type == frame_type::offer ? load<offer_body>(body).size : 0;
  if (finish_arrived_ || (!is_finish && credit_used_ > credit_) ||
      (header.type == frame_type::offer &&
       (offers_.size() == max_open_offers || size < large_message_bytes - header.size))) {
    return turn_away();
  }
  if (header.type == frame_type::notice && !held_ && backlog_.empty() &&
      target_->take_notice({header, delivered_, {body, header.size}}) == errc::none) {
    conclude(header, errc::none);
    return true;
  }
  if (!backlog_.try_prepare()) {
    if (header.type == frame_type::offer && !held_) { // Nothing waits in front of it.
      conclude(header, errc::system_error);
      return true;
    }
    host_->drop_link(out_of_memory()); // The next link brings the frame again.
    return turn_away();
  }
  if (header.type == frame_type::offer) {
    auto added = offer{arrived_ - 1, header, size};
    added.envelope.add_bytes(const_bytes{body, header.size}.subspan(sizeof(offer_body)));
    offers_.push(std::move(added));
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
    const auto outcome = held_ ? errc::would_block : serve_parked(header, frame + header_bytes);
    if (outcome == errc::would_block) {
      return;
    }
    backlog_.release(backlog_.head() + frame_bytes(header.size));
    conclude(header, outcome);
  }
}

errc inbound::obstacle(frame_header header) const noexcept {
  if (!failed_puts_.empty() && depends_on_puts(header)) {
    return errc::put_failed;
  }
  const auto open_gets = replies_->bulk().guarded();
  const bool waits = (is_fenced(header) && open_gets != 0) ||
                     (header.kind() == operation_kind::get && open_gets >= max_open_offers) ||
                     (header.kind() == operation_kind::call &&
                      replies_->bulk().reply_bytes() >= max_reply_windows * window_bytes_) ||
                     (is_request(header.kind()) && replies_->has_unlogged_replies());
  return waits ? errc::would_block : errc::none;
}

errc inbound::serve(frame_header header, const std::byte* body) {
  if (header.kind() == operation_kind::absolution) {
    failed_puts_.erase(header.size == sizeof(message_number) ? load<message_number>(body) : 0);
    return errc::none;
  }
  if (const auto why = obstacle(header); why != errc::none) {
    return why;
  }
  return header.kind() == operation_kind::message
             ? host_->deliver(header.id, {body, header.size}, nullptr)
             : target_->serve({header, delivered_, {body, header.size}});
}

errc inbound::serve_parked(frame_header header, const std::byte* body) {
  if (abandoned_.erase(delivered_) != 0 || header.type == frame_type::tombstone) {
    skip(header);
  } else if (header.type == frame_type::notice) {
    return target_->take_notice({header, delivered_, {body, header.size}});
  } else if (header.type == frame_type::message) {
    return serve(header, body);
  } else if (header.type == frame_type::offer) {
    return serve_offer();
  } else {
    finished_ = true;
    leaving_ = (header.flags & frame_flag::leaving) != 0;
  }
  return errc::none;
}

errc inbound::serve_offer() {
  const auto& first = offers_.front();
  auto* transfer = landings_->find(first.number);
  if (first.state == stage::offered || (transfer != nullptr && !transfer->complete())) {
    return errc::would_block;
  }
  auto outcome = first.rejection;
  if (first.state == stage::withdrawn) {
    outcome = errc::none;
    skip(first.header);
  } else if (transfer != nullptr) {
    if (first.header.kind() == operation_kind::call &&
        obstacle(first.header) == errc::would_block) {
      return errc::would_block; // It was given its buffer ahead of the replies to those before it.
    }
    auto landed = landings_->remove(first.number); // The host's code may add and remove others.
    if (first.header.kind() == operation_kind::message) {
      auto buffer = receive_buffer{landed.bytes.from(0), std::move(landed.owner)};
      outcome = host_->deliver(first.header.id, buffer.bytes, &buffer);
    } else if (outcome = target_->serve_landed(first.arrived(), landed);
               outcome == errc::would_block) {
      landings_->put_back(first.number, std::move(landed));
      return outcome;
    }
  }
  offers_.drop_front();
  return outcome;
}

void inbound::find_buffers() {
  const auto count = std::min(offers_.size(), max_buffers_ahead);
  auto behind_a_put = false;
  auto room = lookahead_bytes_;
  for (std::size_t index = 0; index < count && !out_of_buffers_ && !held_; ++index) {
    auto& next = offers_[index];
    if (index != 0 && room == 0) {
      return;
    }
    room -= index == 0 ? 0 : std::min(room, next.size);
    // A small message that comes first may decide where this one goes, and a put may yet fail.
    if (next.number != delivered_ + index || (index != 0 && is_fenced(next.header)) ||
        (behind_a_put && depends_on_puts(next.header))) {
      return;
    }
    behind_a_put = behind_a_put || next.header.kind() == operation_kind::put;
    if (next.state == stage::offered) {
      const auto blocked = obstacle(next.header);
      const auto why = blocked == errc::none ? supply(next) : blocked;
      out_of_buffers_ = blocked == errc::none && why == errc::would_block;
      // Without a handler it waits too: that of one before it may yet set it.
      if (why == errc::would_block || (why == errc::no_handler && index != 0)) {
        return;
      }
      next.state = why == errc::none ? stage::supplied : stage::rejected;
      next.rejection = why;
    }
    if (const auto* open = landings_->find(next.number);
        open != nullptr && open->target.holds_later_ones) {
      return;
    }
  }
}

errc inbound::supply(const offer& next) {
  const auto as_landing = [&](receive_buffer&& buffer) -> result<landing> {
    if (buffer.bytes.size() < next.size) {
      return fail(errc::message_too_large);
    }
    return landing{scattered{buffer.bytes.first(next.size)}, std::move(buffer.owner)};
  };
  auto target = next.header.kind() == operation_kind::message
                    ? host_->supply(next.header.id, next.size).and_then(as_landing)
                    : target_->find_landing(next.arrived(), next.size);
  if (!target) {
    return target.error().code();
  }
  landings_->add(next.number, std::move(*target));
  return errc::none;
}

void inbound::take_back() {
  // Those after it too, so that receives are still matched in the order of the messages.
  auto found = false;
  for (auto& each : offers_) {
    if (const auto* open = landings_->find(each.number)) {
      found = found || (open->target.guard && open->target.guard->withdrawn());
      if (found) {
        landings_->remove(each.number, true);
        each.state = stage::offered;
      }
    }
  }
}

void inbound::skip(frame_header header) {
  // An honest peer has fewer in flight than this, since a put's frame is longer than 8 bytes.
  if (header.kind() == operation_kind::put) {
    failed_puts_.insert(failed_puts_.size() < window_bytes_ / 4 ? delivered_ : countless_puts);
  }
}

[[gnu::noinline]] void inbound::reject(frame_header header, errc why) {
  const auto id = reported_id(header);
  skip(header);
  if (is_request(header.kind())) {
    replies_->refuse_request(delivered_, why);
  } else {
    ++rejections_;
    const auto notice = notice_body{delivered_, static_cast<std::uint64_t>(why)};
    replies_->reply(control_frame::of(frame_type::rejection, notice, flags_of(header.kind()), id));
  }
  host_->rejected(id, why);
}

bool inbound::handle_withdrawal(message_number message) {
  if (message >= arrived_) {
    return false;
  }
  const auto open = std::ranges::find(offers_, message, &offer::number);
  if (open != offers_.end()) {
    if (const auto* transfer = landings_->find(message);
        transfer != nullptr && transfer->opened != transfer->landed) {
      return false; // A sender that takes back lent bytes drops the link first.
    }
    out_of_buffers_ = false;
    target_->forget_waiting();
    open->state = stage::withdrawn;
    landings_->remove(message);
  } else if (message >= delivered_) {
    abandoned_.insert(message);
    target_->forget_waiting();
  } else {
    replies_->bulk().remove(answer_id(message));
    target_->abandon(message);
  }
  advance();
  return true;
}

void inbound::trim() {
  backlog_.trim();
  offers_.trim();
  landings_->trim();
}

} // namespace weft::detail
