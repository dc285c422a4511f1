#include "transport/protocol/session.hpp"

#include <string>
#include <utility>

namespace weft::detail {

void session::speak(const negotiated_protocol& agreed) noexcept {
  protocol_ = agreed;
  if (agreed.has(feature::deferred_messages)) {
    in_.allow_deferral();
  }
}

void session::attach(std::uint64_t epoch, mapping log_memory, traffic_counters& counters) {
  out_.attach(std::move(log_memory), counters);
  in_.set_lookahead(inbound::unlimited_lookahead);
  counters_ = &counters;
  epoch_ = epoch;
  first_position_ = out_.log().head();
  cursor_ = not_started;
  linked_ = true;
  start_owed_ = true;
  status_owed_ = true;
}

void session::detach() {
  linked_ = false;
  out_.detach();
  incoming_bulk_.detach();
}

bool session::break_link(const error& why) {
  if (linked_) {
    host_->drop_link(why);
  }
  return false;
}

[[gnu::noinline]] bool session::violation(std::string_view what) {
  return linked_ && break_link({errc::protocol_error,
                                "the peer broke the protocol with " + std::string{what}});
}

[[gnu::noinline]] bool session::handle_other(frame_header header, const std::byte* body) {
  if (started() == (header.type == frame_type::start)) {
    return violation("a link that does not begin with exactly one start frame");
  }
  switch (header.type) {
    case frame_type::start: return handle_start(load<start_body>(body));
    case frame_type::status: return handle_status(header.flags, load<status_body>(body));
    case frame_type::clear_to_send: {
      const auto place = load<bulk_place>(body);
      return (was_announced(place.message, true) && out_.bulk().handle_clear_to_send(place)) ||
             violation("a clear-to-send without a rendezvous request");
    }
    case frame_type::bulk_credit: out_.bulk().handle_credit(load<std::uint64_t>(body)); return true;
    default: return handle_numbered(header, body);
  }
}

bool session::handle_start(const start_body& start) {
  if (start.epoch != epoch_ || start.position > received_) {
    return violation("a start frame of another epoch, or past what was received");
  }
  cursor_ = start.position;
  return true;
}

bool session::handle_status(std::uint8_t flags, const status_body& status) {
  if (!out_.handle_status(status)) {
    return violation("a status that goes backwards, or past what was sent");
  }
  ++statuses_;
  in_.handle_awaited(status.awaited);
  status_owed_ = status_owed_ || (flags & frame_flag::probe) != 0;
  peer_flags_ |= flags;
  in_.advance(); // A request may have waited for room in the log.
  return linked_;
}

bool session::handle_numbered(frame_header header, const std::byte* body) {
  const auto end = cursor_ + frame_bytes(header.size);
  if (end <= received_) {
    // Normal on a new link: the acknowledgement was lost with the old one.
    counters_->duplicate_bytes.add(end - cursor_);
    cursor_ = end;
    return true;
  }
  if (cursor_ != received_) {
    return violation("a replay that differs from what it sent before");
  }

  const bool accepted = header.type >= frame_type::rejection ? handle_reply(header, body)
                                                             : in_.handle_message(header, body);
  if (!accepted) {
    return violation("a frame without credit, or about a message that it cannot concern");
  }
  cursor_ = received_ = end;
  return linked_;
}

bool session::handle_reply(frame_header header, const std::byte* body) {
  if (header.type == frame_type::answer) {
    return out_.asked().handle_answer(
        load<message_number>(body), static_cast<errc>(header.id),
        const_bytes{body, header.size}.subspan(sizeof(message_number)));
  }
  const auto outcome = load<outcome_body>(body);
  switch (header.type) {
    case frame_type::rejection: return out_.handle_rejection(header, outcome);
    case frame_type::cancel: return in_.handle_cancel(outcome.message);
    case frame_type::deferral:
      return protocol_.has(feature::deferred_messages) && out_.handle_deferral(outcome.message);
    case frame_type::resolution:
      return protocol_.has(feature::deferred_messages) && out_.handle_resolution(outcome);
    default: return out_.asked().handle_answer_rendezvous(outcome.message, outcome.code);
  }
}

bool session::was_announced(transfer_id id, bool by_this_side) const noexcept {
  // Whether it can have been. One that has been cancelled is no longer known by its id.
  return request_of(id) < (by_this_side == is_answer(id) ? in_.arrived() : out_.sent());
}

[[gnu::noinline]] void session::chunk_landed(transfer_id id, std::size_t size) {
  if (!incoming_bulk_.chunk_landed(id, size)) {
    return;
  }
  if (is_answer(id)) {
    out_.asked().handle_landed(request_of(id));
  } else if (in_.deferred().contains(id)) {
    in_.deferred().handle_landed(id);
  } else {
    in_.advance();
  }
}

std::optional<mutable_bytes> session::open_chunk(const bulk_place& place, std::size_t size) {
  auto target =
      was_announced(place.message, false) ? incoming_bulk_.open_chunk(place, size) : std::nullopt;
  if (!target) {
    violation("a chunk that was not cleared to be sent");
  }
  return target;
}

log_position session::skip_duplicates() noexcept {
  counters_->duplicate_bytes.add(received_ - cursor_);
  return cursor_ = received_;
}

std::optional<control_frame> session::next_control() {
  if (std::exchange(start_owed_, false)) {
    return control_frame::of(frame_type::start, start_body{epoch_, first_position_});
  }
  if (status_due()) {
    told_ = {received_, in_.delivered(), in_.rejections(), in_.grant_credit(), out_.awaited()};
    told_settled_ = settled();
    owe_status(told_settled_ ? frame_flag::settled : 0);
    status_owed_ = false;
    return control_frame::of(frame_type::status, told_, std::exchange(status_flags_, 0));
  }
  if (const auto credit = incoming_bulk_.poll_credit()) {
    return control_frame::of(frame_type::bulk_credit, *credit);
  }
  if (const auto place = incoming_bulk_.poll_clear_to_send()) {
    return control_frame::of(frame_type::clear_to_send, *place);
  }
  return std::nullopt;
}

} // namespace weft::detail
