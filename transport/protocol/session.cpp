#include "transport/protocol/session.hpp"

#include <bit>
#include <string>
#include <utility>

namespace weft::detail {

void session::speak(const negotiated_protocol& agreed) noexcept {
  protocol_ = agreed;
  in_.speak(agreed);
  if (agreed.has(feature::mapped_regions)) {
    out_.allow_loans();
  }
}

void session::attach(std::uint64_t epoch, mapping log_memory, traffic_counters& counters,
                     std::size_t log_capacity) {
  out_.attach(std::move(log_memory), log_capacity != 0 ? log_capacity : out_.log().capacity(),
              counters);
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
  in_.expect_loans(false);
  in_.set_window(max_window_bytes_ = in_.base_window_bytes());
  mapper_ = nullptr;
  peer_window_bytes_ = 0;
  window_owed_ = false;
  scale_limits();
}

void session::set_carrier(chunk_carrier& link) noexcept {
  const bool streams = protocol_.has(feature::streamed_chunks);
  out_.bulk().set_carrier(link, streams);
  if (streams) {
    incoming_bulk_.accept_streaming();
    incoming_bulk_.set_early_limit(in_.window_bytes());
    window_owed_ = true;
  }
}

void session::set_mapper(region_mapper& link) noexcept {
  if (protocol_.has(feature::mapped_regions)) {
    mapper_ = &link;
    out_.bulk().offer_loans();
    in_.expect_loans(true);
  }
}

void session::set_window(std::size_t bytes, std::size_t max_bytes) noexcept {
  if (out_.bulk().is_streaming() &&
      (bytes != in_.window_bytes() || max_bytes != max_window_bytes_)) {
    max_window_bytes_ = max_bytes;
    window_owed_ = window_owed_ || bytes != in_.window_bytes();
    in_.set_window(bytes);
    incoming_bulk_.set_early_limit(bytes);
    scale_limits();
  }
}

/// Gets and calls bring their data in, and the other operations take it out.
void session::scale_limits() noexcept {
  out_.scale_limits(std::max(send_window_bytes(), in_.window_bytes()));
}

bool session::handle_window(std::uint64_t bytes) {
  if (!out_.bulk().is_streaming() || !std::has_single_bit(bytes) || bytes < min_window_bytes ||
      bytes > max_window_bytes) {
    return violation("a window that it cannot have");
  }
  peer_window_bytes_ = bytes;
  out_.bulk().handle_window(bytes);
  scale_limits();
  return true;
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
      return (was_announced(place.message, true) &&
              out_.bulk().handle_clear_to_send({place, static_cast<chunk_ticket>(header.id)})) ||
             violation("a clear-to-send without a rendezvous request");
    }
    case frame_type::bulk_credit: out_.bulk().handle_credit(load<std::uint64_t>(body)); return true;
    case frame_type::filler:
      return out_.bulk().is_streaming() || violation("a filler that was not agreed on");
    case frame_type::window: return handle_window(load<std::uint64_t>(body));
    case frame_type::clock:
      target_->note_clock(load<std::uint64_t>(body), (header.flags & frame_flag::afresh) != 0);
      return has(feature::deadlines) || violation("a clock frame that was not agreed on");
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
    case frame_type::cancel:
      return in_.handle_cancel(outcome.message,
                               outcome.code == static_cast<std::uint64_t>(errc::timed_out)
                                   ? errc::timed_out
                                   : errc::cancelled);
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

std::optional<chunk_room> session::open_chunk(const incoming_chunk& chunk) {
  if (!was_announced(chunk.place.message, false)) {
    violation("a chunk without a rendezvous request");
    return std::nullopt;
  }
  incoming_bulk_.count_chunk(chunk.size);
  return room_for(chunk);
}

std::optional<chunk_room> session::room_for(const incoming_chunk& rest) {
  const auto id = rest.place.message;
  auto* open = incoming_bulk_.find(id);
  if (open == nullptr) {
    note_partial_input();
    return incoming_bulk_.room_without_buffer(
        rest,
        is_answer(id) ? out_.asked().has_large_answer(request_of(id)) : in_.awaits_buffer(id));
  }
  const auto room = incoming_bulk_.room_in(*open, rest);
  if (!room) {
    violation("a chunk that was not cleared to be sent");
  }
  return room;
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
    owe_status(is_draining_ && has(feature::drain_notice) ? frame_flag::leaving : 0);
    status_owed_ = false;
    return control_frame::of(frame_type::status, told_, std::exchange(status_flags_, 0));
  }
  if (std::exchange(window_owed_, false)) {
    return control_frame::of(frame_type::window, std::uint64_t{in_.window_bytes()});
  }
  if (const auto reading = std::exchange(clock_owed_, std::nullopt)) {
    return control_frame::of(frame_type::clock, *reading,
                             std::exchange(clock_is_afresh_, false) ? frame_flag::afresh : 0);
  }
  if (const auto credit = incoming_bulk_.poll_credit()) {
    return control_frame::of(frame_type::bulk_credit, *credit);
  }
  if (const auto asked = incoming_bulk_.poll_clear_to_send()) {
    return control_frame::of(frame_type::clear_to_send, asked->place, 0,
                             static_cast<message_id>(asked->ticket));
  }
  return std::nullopt;
}

} // namespace weft::detail
