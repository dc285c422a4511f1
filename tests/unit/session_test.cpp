#include <algorithm>

#include <boost/test/unit_test.hpp>

#include "support/environment.hpp"
#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

BOOST_FIXTURE_TEST_SUITE(sessions, joined_sessions)

BOOST_AUTO_TEST_CASE(a_message_whose_acknowledgement_was_lost_is_not_delivered_again) {
  BOOST_TEST(near.send(100));
  while (near.carry_to(far)) {
  }
  BOOST_TEST(near.outcomes.empty());
  relink();
  settle();
  BOOST_TEST(far.received.messages == 1U);
  BOOST_TEST(far.counters.duplicate_bytes.value() == frame_bytes(100));
  BOOST_TEST(near.outcomes == std::vector{errc::none});
}

BOOST_AUTO_TEST_CASE(a_message_completes_when_it_is_delivered_and_not_when_it_arrives) {
  far.talk.in().hold();
  BOOST_TEST(near.send(8));
  far.talk.probe();
  settle();
  BOOST_TEST(near.outcomes.empty());
  far.talk.in().resume();
  settle();
  BOOST_TEST(near.outcomes == std::vector{errc::none});
}

BOOST_AUTO_TEST_CASE(a_reply_gets_out_when_the_message_lane_has_no_credit) {
  near.talk.in().hold();
  for (int round = 0; round < 2; ++round) {
    while (far.send(1000) || far.send(8)) {
    }
    settle();
  }
  BOOST_TEST(!far.send(8));
  BOOST_TEST(near.send(8, message_id{9}));
  settle();
  BOOST_TEST(near.outcomes == std::vector{errc::no_handler});
  BOOST_TEST(near.received.messages == 0U);
}

BOOST_AUTO_TEST_CASE(buffers_are_asked_for_as_far_ahead_as_the_link_says) {
  far.talk.in().set_lookahead(large_message_bytes);
  for (int count = 0; count < 3; ++count) {
    BOOST_TEST(near.send(large_message_bytes));
  }
  while (near.carry_to(far)) {
  }
  BOOST_TEST(far.supplied == 2U);
  settle();
  BOOST_TEST(far.received.messages == 3U);
}

BOOST_AUTO_TEST_CASE(a_small_frame_waits_behind_no_more_bulk_than_the_links_window) {
  constexpr std::size_t window = 2 * large_message_bytes;
  far.talk.set_chunk_window(window);
  BOOST_TEST(near.send(20 * window));
  std::size_t rounds = 0;
  for (; far.received.messages == 0 && rounds < 100; ++rounds) {
    const auto before = far.talk.consumed();
    while (near.carry_to(far)) {
    }
    BOOST_TEST(far.talk.consumed() - before <= window + 1); // Its delivery counts as one.
    while (far.carry_to(near)) {
    }
  }
  BOOST_TEST(rounds == 21U);
  BOOST_TEST(far.received.fault == "");
}

BOOST_AUTO_TEST_CASE(bulk_credit_ends_with_its_link) {
  far.talk.set_chunk_window(large_message_bytes);
  BOOST_TEST(near.send(4 * large_message_bytes));
  for (auto* from : {&near, &far, &near}) {
    while (from->carry_to(from == &near ? far : near)) {
    }
  }
  BOOST_TEST(far.talk.consumed() == large_message_bytes);
  relink();
  settle();
  BOOST_TEST(far.received.messages == 1U);
}

BOOST_AUTO_TEST_CASE(traffic_of_every_size_survives_a_cut_at_any_byte) {
  auto random = test::seeded_random();
  constexpr auto largest = std::array<std::size_t, 3>{64, 65535, 300000};
  for (int step = 0; step < 20000; ++step) {
    const bool outward = test::pick(random, 0, 1) == 0;
    auto& from = outward ? near : far;
    if (const auto action = test::pick(random, 0, 99); action == 0) {
      relink();
      from.talk.set_chunk_window(test::pick(random, 0, largest.back()));
    } else if (action < 10) {
      from.send(test::pick(random, 8, largest.at(action % 3)));
    } else {
      from.carry_to(outward ? far : near, test::pick(random, 1, largest.at(action % 3)));
    }
  }
  settle();
  for (const auto& [from, to] : {std::pair{&near, &far}, std::pair{&far, &near}}) {
    BOOST_TEST(to->dropped.code() == errc::none);
    BOOST_TEST(to->received.fault == "");
    BOOST_TEST(to->received.messages == from->sent);
    BOOST_TEST(from->outcomes == std::vector(from->sent, errc::none));
    BOOST_TEST(to->counters.duplicate_bytes.value() != 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_frame_that_the_protocol_forbids_costs_the_link_and_not_the_session) {
  const auto status = [](status_body body) { return control_frame::of(frame_type::status, body); };
  const auto forbidden = std::vector<control_frame>{
      {{frame_type{99}}},
      {{frame_type::message, 0, {}, large_message_bytes}},
      {{frame_type::finish, 0, {}, 8}},
      control_frame::of(frame_type::start, start_body{1, 0}),
      status({.received = 1 << 20, .credit = initial_credit}),
      status({.delivered = 99, .credit = initial_credit}),
      status({.credit = 0}),
      control_frame::of(frame_type::rendezvous_request, rendezvous_body{1}),
      control_frame::of(frame_type::rejection, outcome_body{99, 0}),
      control_frame::of(frame_type::cancel, outcome_body{99, 0}),
      control_frame::of(frame_type::answer, message_number{99}),
      control_frame::of(frame_type::answer_rendezvous, outcome_body{99, 1}),
      control_frame::of(frame_type::clear_to_send, bulk_place{99, 0}),
      control_frame::of(frame_type::chunk, std::array<std::uint64_t, 3>{99, 0, 0}),
  };
  for (const auto& frame : forbidden) {
    BOOST_TEST_CONTEXT("frame " << &frame - forbidden.data()) {
      BOOST_TEST(!far.decoder->feed(bytes_of(frame)));
      BOOST_TEST(std::exchange(far.dropped, {}).code() == errc::protocol_error);
      BOOST_TEST(near.send(8));
      relink();
      settle();
      BOOST_TEST(far.received.messages == near.sent);
    }
  }
  BOOST_TEST(far.received.fault == "");
}

BOOST_AUTO_TEST_CASE(a_peer_that_ignores_its_credit_is_cut_off_at_the_window) {
  far.talk.in().hold();
  const auto frame = control_frame::of(frame_type::message, std::uint64_t{0});
  std::size_t taken = 0;
  while (taken <= min_window_bytes && far.decoder->feed(frame.whole())) {
    taken += frame.whole().size();
  }
  BOOST_TEST(taken == min_window_bytes);
  BOOST_TEST(far.dropped.code() == errc::protocol_error);
}

BOOST_AUTO_TEST_CASE(a_link_of_an_earlier_epoch_cannot_start) {
  near.attach(epoch);
  far.attach(epoch + 1);
  BOOST_TEST(near.send(8));
  BOOST_TEST(!near.carry_to(far));
  BOOST_TEST(far.dropped.code() == errc::protocol_error);
  BOOST_TEST(far.received.messages == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
