// A large unexpected message that does not fit the budget stays at its sender.

#include <boost/test/unit_test.hpp>

#include "operations/matching_rig.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

struct deferring_pair : tagging_pair {
  /// More than the 64 large operations that a session can have under way.
  static constexpr std::uint32_t many = 300;

  using tagging_pair::tagging_pair;

  void defer(std::size_t count, place where = place::current()) {
    const auto ended = sends_ended();
    for (std::size_t index = 0; index < count; ++index) {
      send(large);
    }
    overtake(where);
    if (sends_ended() != ended) {
      fail("a message was not deferred", where);
    }
  }
};

BOOST_FIXTURE_TEST_SUITE(deferral, deferring_pair)

BOOST_AUTO_TEST_CASE(hundreds_hold_up_no_later_message_and_can_be_received_in_reverse) {
  defer(many);
  BOOST_TEST(send(small).code() == errc::none);
  BOOST_TEST(receives(many));
  for (auto tag = many; tag-- > 0;) {
    BOOST_TEST_REQUIRE(!sends[tag].ready());
    BOOST_TEST_REQUIRE(receives(tag));
    BOOST_TEST_REQUIRE(sends[tag].code() == errc::none);
  }
  BOOST_TEST(!server->probe(any_tag));
  BOOST_TEST(client.history() == "connected");
}

BOOST_FIXTURE_TEST_CASE(copies_of_large_ones_leave_room_for_small_ones, roomy_tagging_pair) {
  BOOST_TEST(send(16 * mib).code() == errc::none); // The whole budget.
  const auto deferred = send(large);
  for (int count = 0; count < 40; ++count) {
    BOOST_TEST_REQUIRE(send(32 * kib).code() == errc::none);
  }
  BOOST_TEST(!deferred.ready());
  for (std::uint32_t tag = 41; tag > 0; --tag) {
    BOOST_TEST_REQUIRE(receives(tag));
  }
}

BOOST_AUTO_TEST_CASE(each_is_received_once_though_links_are_lost_as_they_come_and_go) {
  auto random = seeded_random();
  auto cuts = std::size_t{0};
  const auto cut = [&] {
    client.await(cuts == 0 ? event_kind::connected : event_kind::resumed, std::max(cuts, 1UL));
    server.await(cuts == 0 ? event_kind::connected : event_kind::resumed, std::max(cuts, 1UL));
    dawdle(1us * pick(random, 0, 300));
    (++cuts % 2 == 0 ? to_client : to_server).drop_link();
  };
  for (std::uint32_t tag = 0; tag < many; ++tag) {
    send(large);
    if (tag % 100 == 50) {
      cut();
    }
  }
  overtake();
  BOOST_TEST(sends_ended() == 0U);

  auto receipts = std::vector<started<receipt>>{};
  for (auto tag = many; tag-- > 0;) {
    receipts.emplace_back(to_client.receive_tagged({tag}, buffers.emplace_back(large)));
    if (tag % 75 == 30) {
      cut();
    }
  }
  for (std::uint32_t index = 0; index < many; ++index) {
    const auto tag = many - 1 - index;
    BOOST_TEST_REQUIRE(must(receipts[index].wait()).tag == tag);
    BOOST_TEST_REQUIRE(matches(buffers[many + index], {0, tag}));
  }
  BOOST_TEST(sends_ending_with(errc::none) == many);
  client.await(event_kind::resumed, cuts);
  overtake();
  BOOST_TEST(!server->probe(any_tag));
}

BOOST_AUTO_TEST_CASE(a_send_that_is_cancelled_or_overdue_is_forgotten_and_the_others_stay) {
  const auto stop = std::stop_source{};
  send(large);
  const auto cancelled = send(large, {.stop = stop.get_token()});
  const auto overdue = send(large, {.timeout = stretched(100ms)});
  send(large);
  overtake();
  BOOST_TEST(server->probe(tag_pattern{1}).has_value());
  stop.request_stop();
  BOOST_TEST(cancelled.code() == errc::outcome_unknown);
  BOOST_TEST(error_of(cancelled.wait()).cause() == errc::cancelled);
  BOOST_TEST(error_of(overdue.wait()).cause() == errc::timed_out);
  eventually([&] { return !server->probe(tag_pattern{1}) && !server->probe(tag_pattern{2}); });
  BOOST_TEST((receives(3) && receives(0)));
  must(started{to_server.flush()}.wait());
}

BOOST_AUTO_TEST_CASE(a_send_that_is_cancelled_as_its_link_is_lost_is_still_forgotten) {
  const auto stop = std::stop_source{};
  const auto cancelled = send(large, {.stop = stop.get_token()});
  defer(1);
  client.on_shard([&] {
    to_server.drop_link();
    stop.request_stop();
  });
  BOOST_TEST(cancelled.code() == errc::outcome_unknown);
  client.await(event_kind::resumed);
  eventually([&] { return !server->probe(tag_pattern{0}); });
  BOOST_TEST(receives(1));
}

BOOST_AUTO_TEST_CASE(a_send_cancelled_as_it_is_matched_arrives_whole_or_leaves_the_receive_free) {
  auto random = seeded_random();
  for (std::uint32_t round = 0; round < 20; ++round) {
    const auto stop = std::stop_source{};
    const auto sending = send(large, {.stop = stop.get_token()});
    auto& source = buffers.back();
    overtake();
    auto& target = buffers.emplace_back(large);
    const auto receiving = started{server->receive_tagged(any_tag, target)};
    dawdle(1us * pick(random, 0, 150));
    stop.request_stop();
    const auto sent = sending.code();
    std::ranges::fill(source, untouched);
    const auto filler = send(small);
    const auto got = must(receiving.wait());
    BOOST_TEST_REQUIRE(matches(std::span{target}.first(got.size), {0, std::uint32_t(got.tag)}));
    BOOST_TEST_REQUIRE((sent == errc::none ? got.tag == 2 * round : sent == errc::outcome_unknown));
    BOOST_TEST_REQUIRE((got.tag != 2 * round || receives(2 * round + 1)));
    BOOST_TEST_REQUIRE(filler.code() == errc::none);
  }
}

BOOST_AUTO_TEST_CASE(a_receive_given_up_while_it_fetches_leaves_the_message_for_the_next) {
  defer(2);
  const auto stop = std::stop_source{};
  auto bytes = byte_vector(large);
  // The sender's shard is held, so that it cannot help to move the data.
  auto endings = std::array<errc, 2>{};
  client.on_shard([&] {
    endings[0] = started{server->receive_tagged({0}, bytes, {.timeout = 1ms})}.code();
    const auto cancelled = started{server->receive_tagged({1}, bytes, {.stop = stop.get_token()})};
    server.on_shard([] {});
    stop.request_stop();
    endings[1] = cancelled.code();
  });
  BOOST_TEST(endings[0] == errc::timed_out);
  BOOST_TEST(endings[1] == errc::cancelled);
  std::ranges::fill(bytes, untouched);
  BOOST_TEST((receives(1) && receives(0)));
  BOOST_TEST(sends_ending_with(errc::none) == 2U);
  BOOST_TEST(is_untouched(bytes));
}

BOOST_AUTO_TEST_CASE(a_receive_that_is_too_small_fails_at_both_ends) {
  defer(1);
  BOOST_TEST(started{server->receive_tagged({0}, buffers.emplace_back(kib))}.code() ==
             errc::truncated);
  BOOST_TEST(sends[0].code() == errc::truncated);
  BOOST_TEST(!server->probe(any_tag));
}

BOOST_AUTO_TEST_CASE(a_flush_waits_for_earlier_ones_only) {
  defer(2);
  const auto flushed = started{to_server.flush()};
  defer(1);
  BOOST_TEST(receives(1));
  BOOST_TEST(sends[1].code() == errc::none);
  overtake();
  BOOST_TEST(!flushed.ready());
  BOOST_TEST(receives(0));
  BOOST_TEST(flushed.code() == errc::none);
  BOOST_TEST(sends_ended() == 2U);
}

BOOST_AUTO_TEST_CASE(an_orderly_close_waits_until_they_are_received) {
  defer(100);
  to_server.close(patience());
  for (std::uint32_t tag = 100; tag-- > 0;) {
    BOOST_TEST_REQUIRE(receives(tag));
  }
  BOOST_TEST(sends_ending_with(errc::none) == 100U);
  BOOST_TEST(client.await(event_kind::closed).cause.code() == errc::closed);
  BOOST_TEST(server.await(event_kind::closed).cause.code() == errc::peer_closed);
}

BOOST_AUTO_TEST_CASE(a_senders_close_that_runs_out_of_time_fails_them_at_both_ends) {
  defer(100);
  to_server.close(10ms);
  BOOST_TEST(sends_ending_with(errc::outcome_unknown) == 100U);
  BOOST_TEST(client.await(event_kind::closed).unconfirmed >= 100U);
  server.await(event_kind::closed);
  BOOST_TEST(!server->probe(any_tag));
}

BOOST_AUTO_TEST_CASE(a_receivers_close_fails_them_and_keeps_what_it_had_buffered) {
  defer(100);
  BOOST_TEST(send(small).code() == errc::none);
  to_client.close(10ms);
  BOOST_TEST(sends_ending_with(errc::outcome_unknown) == 100U);
  server.await(event_kind::closed);
  BOOST_TEST(server->probe(any_tag).value().tag == 100U);
  BOOST_TEST(receives(100));
}

BOOST_AUTO_TEST_CASE(past_max_receives_a_large_message_waits_in_line) {
  auto options = test_options();
  options.max_receives = 4;
  auto pair = deferring_pair{64 * kib, options};
  pair.defer(4);
  pair.send(large);
  const auto behind = pair.send(small);
  eventually([&] { return pair.server->probe(tag_pattern{4}).has_value(); });
  BOOST_TEST((!behind.ready() && !pair.server->probe(tag_pattern{5})));
  for (const auto tag : {4U, 5U, 3U, 2U, 1U, 0U}) {
    BOOST_TEST(pair.receives(tag));
  }
  BOOST_TEST(pair.sends_ending_with(errc::none) == 6U);
}

BOOST_AUTO_TEST_CASE(those_that_fit_complete_with_no_receive_and_the_rest_stay) {
  auto pair = deferring_pair{2 * large + large / 2};
  BOOST_TEST(pair.send(large).code() == errc::none);
  BOOST_TEST(pair.send(large).code() == errc::none);
  pair.defer(3);
  for (std::uint32_t tag = 0; tag < 5; ++tag) {
    BOOST_TEST(pair.server->probe(any_tag).value().tag == tag);
    BOOST_TEST(pair.receives(tag));
  }
  BOOST_TEST(pair.send(large).code() == errc::none);
}

BOOST_AUTO_TEST_CASE(a_host_can_have_every_large_one_left_at_its_sender) {
  auto pair = deferring_pair{16 * mib};
  pair.server->set_large_unexpected(large_unexpected::leave_at_sender);
  constexpr auto smallest_large = large_message_bytes - sizeof(std::uint64_t); // Beside its tag.
  pair.send(smallest_large);
  BOOST_TEST(pair.send(smallest_large - 1).code() == errc::none);
  pair.server->set_large_unexpected(large_unexpected::buffer_if_it_fits);
  BOOST_TEST(pair.send(large).code() == errc::none);
  BOOST_TEST(!pair.sends[0].ready());
  BOOST_TEST((pair.receives(2) && pair.receives(1) && pair.receives(0)));
  BOOST_TEST(pair.sends[0].code() == errc::none);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
