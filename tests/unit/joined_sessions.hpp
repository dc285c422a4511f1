#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "support/pattern.hpp"
#include "support/results.hpp"
#include "transport/protocol/stream_decoder.hpp"
#include "transport/protocol/stream_encoder.hpp"

namespace weft::detail {

/// One end of a session with no I/O under it. It has a handler for one id.
struct session_end final : session_host, operation_target {
  static constexpr auto handled = message_id{1};

  errc deliver(message_id id, const_bytes body, receive_buffer* /*landed*/) override {
    if (id != handled) {
      return errc::no_handler;
    }
    received.take(body);
    return errc::none;
  }

  loan_outcome deliver_in_place(message_id id, message_number /*number*/,
                                const borrowed_bytes& lent) override {
    return {deliver(id, lent.bytes, nullptr)};
  }

  result<receive_buffer> supply(message_id /*id*/, std::size_t size) override {
    if (out_of_buffers) {
      return fail(errc::would_block);
    }
    ++supplied;
    const auto buffer = std::make_shared<test::byte_vector>(size);
    return receive_buffer{*buffer, buffer};
  }

  result<receive_buffer> allocate_reply(std::size_t size) override { return supply(handled, size); }

  // It serves plain messages only.
  errc serve(const arrival& /*small*/) override { return errc::no_handler; }
  result<target_buffer> find_target_buffer(const arrival& /*large*/, std::size_t /*size*/,
                                           bool peer_can_defer) override {
    may_defer = peer_can_defer;
    return tl::unexpected{error{errc::no_handler}};
  }
  errc serve_landed(const arrival& /*large*/, target_buffer& /*landed*/) override {
    return errc::no_handler;
  }
  errc take_rma_notification(const arrival& /*done*/) override { return errc::none; }
  result<lent_region> lend(const remote_range& /*named*/) override {
    return fail(errc::invalid_key);
  }
  bool defer(const arrival& /*large*/, std::size_t /*size*/) override { return false; }
  void serve_fetched(target_buffer& /*landed*/) override {}
  void forget(message_number /*message*/) override {}
  void start_over_from(message_number /*message*/) override {}
  void abandon(message_number /*request*/, errc /*why*/) override {}
  bool owes_replies() override { return false; }
  void answered(operation& /*ended*/, const answer& given) override {
    outcomes.push_back(given.status);
  }
  void replied(callback<parcel>& done, bool /*wakes_caller*/, call_timing /*timing*/,
               const_bytes /*reply*/) override {
    done(parcel{});
  }
  void put_failed(message_number /*put*/) override {}
  void rejected(message_id /*id*/, errc /*why*/) override {}

  void complete(operation /*ended*/, const result<>& outcome) override {
    outcomes.push_back(test::code_of(outcome));
  }

  void drop_link(const error& why) override {
    dropped = why;
    talk.detach();
  }

  void attach(std::uint64_t epoch) {
    talk.detach();
    talk.attach(epoch, nullptr, counters);
    encoder.emplace(talk, std::size_t{32} << 10U);
    decoder.emplace(talk);
  }

  /// Sends the next checked message, with a completion. False if there is no room.
  bool send(std::size_t size, message_id id = handled) {
    auto& out = talk.out();
    auto waiting = operation{any_callback{std::in_place_type<completion>}, nullptr, id};
    const auto bytes = std::make_shared<test::byte_vector>(test::pattern({0, sent}, size));
    const auto header = frame_header{frame_type::message, frame_flag::confirm, id};
    auto source = large_source{scattered{const_bytes{*bytes}}, bytes};
    const auto fill = [&](mutable_bytes body) { copy_bytes(body.data(), *bytes); };
    const auto place = size >= large_message_bytes
                           ? out.write_rendezvous_request(header, {}, true, source)
                           : out.write(header, {}, true, size, fill);
    if (!place) {
      return false;
    }
    out.track(*place, std::move(waiting));
    sent += id == handled ? 1 : 0;
    return true;
  }

  /// Moves up to `limit` bytes to `peer`. False if there were none.
  bool carry_to(session_end& peer, std::size_t limit = std::numeric_limits<std::size_t>::max()) {
    const auto parts = encoder->pending();
    if (parts.empty()) {
      return false;
    }
    const auto part = parts.front().first(std::min(limit, parts.front().size()));
    const auto copy = test::byte_vector(part.begin(), part.end());
    encoder->consume(copy.size());
    carried_bytes += copy.size();
    talk.out().sent_through(encoder->position());
    return peer.decoder->feed(copy);
  }

  traffic_counters counters;
  session talk{min_window_bytes, *this, *this, counters};
  std::optional<stream_encoder> encoder;
  std::optional<stream_decoder> decoder;
  std::uint32_t sent = 0;
  std::size_t supplied = 0;
  bool out_of_buffers = false;
  std::size_t carried_bytes = 0;
  std::optional<bool> may_defer; ///< As the session said with the last large operation.
  test::tally received;
  std::vector<errc> outcomes;
  error dropped;
};

/// Two ends joined in memory.
struct joined_sessions {
  explicit joined_sessions(std::uint64_t features = 0) {
    near.talk.speak({.features = features});
    far.talk.speak({.features = features});
    relink();
    settle();
  }

  /// Whatever was in flight is lost.
  void relink() {
    near.attach(++epoch);
    far.attach(epoch);
  }

  void settle() {
    while (near.carry_to(far) || far.carry_to(near)) {
    }
  }

  session_end near;
  session_end far;
  std::uint64_t epoch = 0;
};

} // namespace weft::detail
