#include "transport/protocol/inbound.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

// Buffers asked for before their turn, so that a row of large messages flows without a gap.
constexpr std::size_t max_buffers_ahead = 8;

// Stands for all the failed puts of a peer that never acknowledges them.
constexpr auto countless_puts = ~message_number{0};

} // namespace

/// The backlog grows only when a window that has grown really fills it.
bool inbound::make_room_to_park(frame_header header) noexcept {
  return (backlog_.room() >= frame_bytes(header.size) ||
          backlog_.resize(2 * backlog_.capacity())) &&
         backlog_.try_prepare();
}

[[gnu::noinline]] bool inbound::park(frame_header header, const std::byte* body) {
  const auto max_rendezvous =
      max_open_rendezvous * (protocol_.has(feature::streamed_chunks) ? max_growth : 1);
  const auto turn_away = [&] {
    credit_used_ -= frame_bytes(header.size);
    --arrived_;
    return false;
  };
  const bool is_finish = header.type == frame_type::finish;
  const auto size =
      header.type == frame_type::rendezvous_request ? load<rendezvous_body>(body).size : 0;
  if (finish_arrived_ || (!is_finish && credit_used_ > credit_) ||
      (header.type == frame_type::rendezvous_request &&
       (rendezvous_.size() == max_rendezvous || size < large_message_bytes - header.size))) {
    return turn_away();
  }
  if (header.type == frame_type::rma_notification && !held_ && backlog_.empty() &&
      target_->take_rma_notification(next_arrival(header, body)) == errc::none) {
    conclude(header, errc::none);
    return true;
  }
  if (!make_room_to_park(header)) {
    if (header.type == frame_type::rendezvous_request && !held_) { // Nothing waits in front of it.
      conclude(header, errc::system_error);
      return true;
    }
    host_->drop_link(out_of_memory()); // The next link brings the frame again.
    return turn_away();
  }
  if (header.type == frame_type::rendezvous_request) {
    auto added = rendezvous_request{arrived_ - 1, header, size};
    added.operation_header.add_bytes(
        const_bytes{body, header.size}.subspan(sizeof(rendezvous_body)));
    rendezvous_.push(std::move(added));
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
  while (!held_ && !backlog_.empty() && host_->may_deliver(delivered_)) {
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
  if (is_transfer(header) &&
      (ranges_.failure() != errc::none || !protocol_.has(feature::transfers))) {
    return ranges_.failure() != errc::none ? ranges_.failure() : errc::unsupported;
  }
  const auto open_gets = replies_->bulk().guarded();
  const bool waits = (is_fenced(header) && open_gets != 0) ||
                     (header.kind() == operation_kind::get &&
                      (open_gets >= max_open_rendezvous * replies_->growth() ||
                       replies_->bulk().guarded_spans() >= max_transfer_ranges)) ||
                     (header.kind() == operation_kind::call &&
                      replies_->bulk().reply_bytes() >= max_reply_windows * base_window_bytes_) ||
                     (is_request(header.kind()) && replies_->has_unlogged_replies());
  return waits ? errc::would_block : errc::none;
}

[[gnu::noinline]] errc inbound::serve_control(frame_header header, const std::byte* body) {
  if (header.id == control_id::put_error_ack) {
    failed_puts_.erase(header.size == sizeof(message_number) ? load<message_number>(body) : 0);
  } else if (header.id <= control_id::more_ranges && protocol_.has(feature::transfers)) {
    ranges_.add({body, header.size}, header.id == control_id::first_ranges);
  } else {
    return errc::protocol_error;
  }
  return errc::none;
}

errc inbound::serve(frame_header header, const std::byte* body) {
  if (header.kind() == operation_kind::control) {
    return serve_control(header, body);
  }
  if (const auto why = obstacle(header); why != errc::none) {
    return why;
  }
  return header.kind() == operation_kind::message
             ? host_->deliver(header.id, {body, header.size}, nullptr)
             : target_->serve(next_arrival(header, body));
}

errc inbound::serve_parked(frame_header header, const std::byte* body) {
  if (const auto given_up = abandoned_.extract(delivered_);
      given_up || header.type == frame_type::tombstone) {
    if (header.kind() == operation_kind::call) { // A tombstone's cancel is yet to come.
      target_->skip_call(header.id, given_up ? given_up.mapped() : errc::cancelled);
    }
    skip(header);
  } else if (header.type == frame_type::rma_notification) {
    return target_->take_rma_notification(next_arrival(header, body));
  } else if (header.type == frame_type::message) {
    return serve(header, body);
  } else if (header.type == frame_type::rendezvous_request) {
    return serve_rendezvous();
  } else {
    finished_ = true;
    leaving_ = (header.flags & frame_flag::leaving) != 0;
  }
  return errc::none;
}

errc inbound::defer(rendezvous_request& first) {
  if (!target_->defer(arrival_of(first), first.size)) {
    first.state = stage::announced;
    out_of_buffers_ = true;
    return errc::would_block;
  }
  deferred_.add(first.number);
  ++rejections_; // So that no status passes for the news of its success.
  rendezvous_.drop_front();
  return errc::none;
}

errc inbound::serve_borrowed() {
  if (!rendezvous_.front().lent->is_intact()) {
    return errc::would_block; // A cancel is on its way, or else the session has ended and may have
                              // no gap.
  }
  const auto first = rendezvous_.pop();
  const auto outcome = host_->deliver_in_place(first.header.id, first.number, *first.lent);
  if (!outcome.is_held) {
    return outcome.status;
  }
  deferred_.add(first.number);
  ++rejections_; // As in defer().
  return errc::none;
}

errc inbound::serve_rendezvous() {
  auto& first = rendezvous_.front();
  if (first.state == stage::deferring) {
    return defer(first);
  }
  if (first.state == stage::borrowed) {
    return serve_borrowed();
  }
  auto* transfer = incoming_bulk_->find(first.number);
  if (first.state == stage::announced || (transfer != nullptr && !transfer->complete())) {
    return errc::would_block;
  }
  auto outcome = first.rejection;
  if (first.state == stage::cancelled) {
    outcome = errc::none;
    skip(first.header);
  } else if (transfer != nullptr) {
    if (first.header.kind() == operation_kind::call &&
        obstacle(first.header) == errc::would_block) {
      return errc::would_block; // It was given its buffer ahead of the replies to those before it.
    }
    auto landed =
        incoming_bulk_->remove(first.number); // The host's code may add and remove others.
    if (first.header.kind() == operation_kind::message) {
      auto buffer = receive_buffer{landed.bytes.from(0).front(), std::move(landed.owner)};
      outcome = host_->deliver(first.header.id, buffer.bytes, &buffer);
    } else if (outcome = target_->serve_landed(arrival_of(first), landed);
               outcome == errc::would_block) {
      incoming_bulk_->put_back(first.number, std::move(landed));
      return outcome;
    }
  }
  incoming_bulk_->remove(first.number); // What came early of a message that was turned down.
  rendezvous_.drop_front();
  return outcome;
}

void inbound::find_buffers() {
  const auto count = std::min(rendezvous_.size(), max_buffers_ahead);
  auto behind_a_put = false;
  auto room = lookahead_bytes_;
  for (std::size_t index = 0; index < count && !out_of_buffers_ && !held_; ++index) {
    auto& next = rendezvous_[index];
    if (index != 0 && room == 0) {
      return;
    }
    room -= index == 0 ? 0 : std::min(room, next.size);
    // A small message that comes first may decide where this one goes, and a put may yet fail.
    if (next.number != delivered_ + index || (index != 0 && is_transfer(next.header)) ||
        (index != 0 && is_fenced(next.header)) || (behind_a_put && depends_on_puts(next.header))) {
      return;
    }
    behind_a_put = behind_a_put || next.header.kind() == operation_kind::put;
    if (next.state == stage::announced && (next.header.flags & frame_flag::lent) != 0 &&
        (next.lent || expects_loans_) && obstacle(next.header) == errc::none) {
      next.state = next.lent ? stage::borrowed : stage::announced;
      return; // Its handler runs as a small message's does, before later ones get their buffers.
    }
    if (next.state == stage::announced) {
      const auto blocked = obstacle(next.header);
      const auto plan = blocked == errc::none ? supply(next) : fail(blocked);
      const auto why = plan ? errc::none : plan.error().code();
      out_of_buffers_ = blocked == errc::none && why == errc::would_block;
      // A message before its turn also waits if it has no handler or receive yet: an earlier
      // message's handler may register one, or make room.
      if (why == errc::would_block ||
          (index != 0 && (why == errc::no_handler || plan == data_plan::defer))) {
        return;
      }
      next.state = !plan                       ? stage::rejected
                   : *plan == data_plan::defer ? stage::deferring
                                               : stage::supplied;
      next.rejection = why;
    }
    if (next.state == stage::deferring || next.state == stage::borrowed) {
      return;
    }

    if (const auto* open = incoming_bulk_->find(next.number);
        open != nullptr && open->target.holds_later_ones) {
      return;
    }
  }
}

result<data_plan> inbound::supply(const rendezvous_request& next) {
  const auto as_target_buffer = [&](receive_buffer&& buffer) -> result<target_buffer> {
    if (buffer.bytes.size() < next.size) {
      return fail(errc::message_too_large);
    }
    return target_buffer{scattered{buffer.bytes.first(next.size)}, std::move(buffer.owner)};
  };
  auto target = next.header.kind() == operation_kind::message
                    ? host_->supply(next.header.id, next.size).and_then(as_target_buffer)
                    : target_->find_target_buffer(arrival_of(next), next.size,
                                                  protocol_.has(feature::deferred_messages));
  if (!target) {
    return failure{target.error()};
  }
  const auto plan = target->plan;
  if (plan == data_plan::fetch) {
    incoming_bulk_->add(next.number, std::move(*target));
  }
  return plan;
}

void inbound::take_back() {
  // Those after it too, so that receives are still matched in the order of the messages.
  auto found = false;
  for (auto& each : rendezvous_) {
    if (const auto* open = incoming_bulk_->find(each.number)) {
      if (!found && open->target.guard && open->target.guard->is_recalled()) {
        found = true;
        target_->start_over_from(each.number);
      }
      if (found) {
        incoming_bulk_->remove(each.number, true);
        each.state = stage::announced;
      }
    }
  }
}

void inbound::skip(frame_header header) {
  // An honest peer has fewer in flight than this, since a put's frame is longer than 8 bytes.
  const auto max_failed_puts = std::max<std::uint64_t>(window_bytes_, credit_ - credit_freed_) / 4;
  if (is_leading_put(header)) {
    failed_puts_.insert(failed_puts_.size() < max_failed_puts ? delivered_ : countless_puts);
  }
}

[[gnu::noinline]] void inbound::reject(frame_header header, errc why) {
  const auto id = reported_id(header);
  skip(header);
  target_->forget(delivered_);
  if (is_request(header.kind())) {
    replies_->refuse_request(delivered_, why);
  } else {
    ++rejections_;
    const auto outcome = outcome_body{delivered_, static_cast<std::uint64_t>(why)};
    const auto flags =
        static_cast<std::uint8_t>(flags_of(header.kind()) | (header.flags & frame_flag::transfer));
    replies_->reply(control_frame::of(frame_type::rejection, outcome, flags, id));
  }
  host_->rejected(id, why);
}

inbound::rendezvous_request* inbound::find_rendezvous(message_number message) noexcept {
  const auto found =
      std::partition_point(rendezvous_.begin(), rendezvous_.end(),
                           [=](const rendezvous_request& each) { return each.number < message; });
  return found != rendezvous_.end() && found->number == message ? &*found : nullptr;
}

bool inbound::awaits_buffer(message_number message) noexcept {
  const auto* open = find_rendezvous(message);
  return open != nullptr && (open->state == stage::announced || open->state == stage::deferring);
}

bool inbound::handle_loan(message_number message, std::optional<borrowed_bytes> lent) {
  auto* open = find_rendezvous(message);
  if (open == nullptr || open->state != stage::announced) {
    return message < arrived_; // It has ended, or an earlier link has seen to it.
  }
  if (open->header.kind() != operation_kind::message ||
      (lent && lent->bytes.size() != open->size)) {
    return false;
  }
  if (!lent) {
    open->header.flags &= static_cast<std::uint8_t>(~frame_flag::lent);
  }
  open->lent = std::move(lent);
  advance();
  return true;
}

bool inbound::handle_cancel(message_number message, errc why) {
  if (message >= arrived_) {
    return false;
  }
  if (deferred_.contains(message)) {
    return deferred_.handle_cancel(message);
  }
  if (auto* open = find_rendezvous(message)) {
    if (incoming_bulk_->is_being_written(message)) {
      return false; // A sender that takes back lent bytes drops the link first.
    }
    out_of_buffers_ = false;
    target_->forget(message);
    if (open->header.kind() == operation_kind::call && open->state != stage::cancelled) {
      target_->skip_call(open->header.id, why);
    }
    open->state = stage::cancelled;
    incoming_bulk_->remove(message);
  } else if (message >= delivered_) {
    abandoned_.emplace(message, why);
    target_->forget(message);
  } else {
    replies_->bulk().remove(answer_id(message));
    target_->abandon(message, why);
  }
  advance();
  return true;
}

void inbound::trim() {
  if (backlog_.empty()) {
    backlog_.resize(2 * base_window_bytes_);
  }
  ranges_.trim();
  rendezvous_.trim();
  incoming_bulk_->trim();
}

} // namespace weft::detail
