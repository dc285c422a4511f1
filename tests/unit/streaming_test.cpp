// Chunks that go before their clear-to-send, and windows that follow the path.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "transport/protocol/window_tuner.hpp"
#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

struct streaming_sessions : joined_sessions {
  streaming_sessions() : joined_sessions{feature::all} {}

  void carry_outward() {
    while (near.carry_to(far)) {
    }
  }
};

BOOST_FIXTURE_TEST_SUITE(streaming, streaming_sessions)

BOOST_AUTO_TEST_CASE(a_large_message_within_the_window_needs_no_word_from_its_receiver) {
  BOOST_TEST(near.send(min_window_bytes));
  carry_outward();
  BOOST_TEST(far.received.messages == 1U);
  BOOST_TEST(far.received.fault == "");
}

BOOST_AUTO_TEST_CASE(no_more_than_the_window_goes_unasked_and_none_of_it_goes_twice) {
  far.out_of_buffers = true;
  BOOST_TEST((near.send(100'000) && near.send(200'000)));
  settle();
  BOOST_TEST(near.carried_bytes >= min_window_bytes);
  BOOST_TEST(near.carried_bytes < min_window_bytes + 1000);

  far.out_of_buffers = false;
  far.talk.in().resume();
  settle();
  BOOST_TEST(far.received.messages == 2U);
  BOOST_TEST(far.received.fault == "");
  BOOST_TEST(near.carried_bytes < 300'000U + 1000);
}

BOOST_AUTO_TEST_CASE(what_a_receiver_had_no_room_to_keep_is_asked_for_again) {
  far.talk.set_window(4 * min_window_bytes, 4 * min_window_bytes);
  settle();
  far.talk.set_window(min_window_bytes, 4 * min_window_bytes); // The sender has yet to hear.
  far.out_of_buffers = true;
  BOOST_TEST(near.send(3 * min_window_bytes));
  carry_outward();

  far.out_of_buffers = false;
  far.talk.in().resume();
  settle();
  BOOST_TEST(far.received.messages == 1U);
  BOOST_TEST(far.received.fault == "");
  BOOST_TEST(near.carried_bytes > 5 * min_window_bytes);
  BOOST_TEST(far.dropped.code() == errc::none);
}

BOOST_DATA_TEST_CASE(a_source_is_taken_back_in_the_middle_of_a_chunk_without_losing_the_link,
                     boost::unit_test::data::xrange(1, 5), parts_carried) {
  auto bytes = test::pattern({7, 0}, large_message_bytes);
  auto source = large_source{scattered{const_bytes{bytes}}};
  auto& out = near.talk.out();
  const auto place = out.write_rendezvous_request({frame_type::message, 0, session_end::handled},
                                                  {}, true, source);
  auto waiting = operation{.done = completion{},
                           .limits = std::make_unique<operation_limits>(),
                           .id = session_end::handled};
  waiting.limits->cancelled = true;
  out.track(place.value(), std::move(waiting));
  for (int count = 0; count < parts_carried; ++count) {
    near.carry_to(far, 1000);
  }
  BOOST_TEST(out.expire(time_point{}).time_since_epoch().count() ==
             never.time_since_epoch().count());
  bytes = test::byte_vector{};

  BOOST_TEST(near.send(8));
  settle();
  BOOST_TEST(near.outcomes == (std::vector{errc::outcome_unknown, errc::none}));
  BOOST_TEST(far.received.messages == 1U);
  BOOST_TEST((!near.dropped && !far.dropped));
}

BOOST_AUTO_TEST_CASE(traffic_survives_cuts_missing_buffers_and_changing_windows) {
  auto random = test::seeded_random();
  constexpr auto largest = std::array<std::size_t, 3>{64, 65535, 300000};
  for (int step = 0; step < 20000; ++step) {
    const bool outward = test::pick(random, 0, 1) == 0;
    auto& from = outward ? near : far;
    if (const auto action = test::pick(random, 0, 199); action == 0) {
      relink();
    } else if (action < 4) {
      from.talk.set_window(min_window_bytes << test::pick(random, 0, 3), 8 * min_window_bytes);
    } else if (action < 8) {
      from.out_of_buffers = action == 4;
      from.talk.in().resume();
    } else if (action < 26) {
      from.send(test::pick(random, 8, largest.at(action % 3)));
    } else {
      if (!from.encoder->backed_up()) {
        from.talk.fit_log();
      }
      from.carry_to(outward ? far : near, test::pick(random, 1, largest.at(action % 3)));
    }
  }
  for (auto* end : {&near, &far}) {
    end->out_of_buffers = false;
    end->talk.in().resume();
  }
  settle();
  for (const auto& [from, to] : {std::pair{&near, &far}, std::pair{&far, &near}}) {
    BOOST_TEST(to->dropped.code() == errc::none);
    BOOST_TEST(to->received.fault == "");
    BOOST_TEST(from->outcomes == std::vector(from->sent, errc::none));
  }
}

BOOST_AUTO_TEST_CASE(the_log_follows_the_peers_window_up_to_its_own_limit_and_shrinks_when_idle) {
  near.talk.set_window(min_window_bytes, 4 * min_window_bytes);
  far.talk.set_window(8 * min_window_bytes, 8 * min_window_bytes);
  settle();
  near.talk.fit_log();
  far.talk.in().hold();
  std::size_t accepted = 0;
  for (; near.send(1016); accepted += 1024) {
  }
  BOOST_TEST(accepted > 3 * min_window_bytes);
  BOOST_TEST(accepted <= 4 * min_window_bytes);
  settle();
  far.talk.in().resume();
  settle();
  BOOST_TEST(far.received.messages == near.sent);
  BOOST_TEST(far.received.fault == "");
  near.talk.out().trim();
  BOOST_TEST(near.talk.out().log().capacity() == min_window_bytes);
}

BOOST_AUTO_TEST_CASE(a_window_grows_on_a_long_path_only_and_shrinks_with_the_rate) {
  using namespace std::chrono_literals;
  constexpr auto most = 128 * min_window_bytes;
  auto now = time_point{1s};
  auto nearby = window_tuner{min_window_bytes, most, window_tuner::long_path - 1ns};
  auto distant = window_tuner{min_window_bytes, most, 20ms};
  for (int round = 0; round < 8; ++round, now += 20ms) {
    nearby.handle_input(most, now);
    distant.handle_input(distant.window_bytes(), now);
  }
  BOOST_TEST(nearby.window_bytes() == min_window_bytes);
  BOOST_TEST(distant.window_bytes() == most);

  auto idle = distant;
  idle.handle_idle();
  BOOST_TEST(idle.window_bytes() == min_window_bytes);
  for (const auto end = now + 5s; now < end; now += 20ms) {
    distant.handle_input(min_window_bytes, now);
  }
  BOOST_TEST(distant.window_bytes() == 4 * min_window_bytes);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
