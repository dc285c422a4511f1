// A claim takes a message out of matching, wherever its data is.

#include <future>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/matching_rig.hpp"

namespace weft::test {
namespace {

/// Its budget has room for one large message.
struct claiming_pair : tagging_pair {
  static constexpr std::size_t too_large = 300 * kib;

  claiming_pair() : tagging_pair{100 * kib} {}

  [[nodiscard]] claimed_message send_and_claim(std::size_t size,
                                               const operation_options& options = {}) {
    const auto tag = sends.size();
    send(size, options);
    overtake();
    return server->claim(tag_pattern{tag}).value();
  }
};

const auto claimed_sizes = boost::unit_test::data::make<std::size_t>(
    {claiming_pair::small, claiming_pair::large, claiming_pair::too_large});

BOOST_FIXTURE_TEST_SUITE(claims, claiming_pair)

BOOST_DATA_TEST_CASE(only_the_claim_can_receive_its_message_and_only_once, claimed_sizes, size) {
  const auto claimed = send_and_claim(size, {.data = 7});
  BOOST_TEST(sends[0].ready() == (size != too_large));
  BOOST_TEST((claimed.info().source == to_client && claimed.info().size == size));
  BOOST_TEST((!server->probe(any_tag) && !to_client.claim(any_tag)));
  const auto rival = started{server->receive_tagged(any_tag, buffers.emplace_back(size))};

  auto& bytes = buffers.emplace_back(size);
  const auto got = must(started{claimed.receive(bytes)}.wait());
  BOOST_TEST((got.source == to_client && got.size == size && got.data == 7U));
  BOOST_TEST(matches(bytes, {0, 0}));
  BOOST_TEST(sends[0].code() == errc::none);
  BOOST_TEST(code_of(claimed.receive(bytes).wait()) == errc::invalid_argument);
  send(small);
  BOOST_TEST(must(rival.wait()).tag == 1U);
}

BOOST_DATA_TEST_CASE(a_discarded_message_succeeds_and_gives_its_room_back, claimed_sizes, size) {
  const auto claimed = send_and_claim(size);
  claimed.discard();
  BOOST_TEST(sends[0].code() == errc::none);
  BOOST_TEST(!claimed.receive(buffers.emplace_back(size)).wait());
  overtake();
  BOOST_TEST(!server->probe(any_tag));
  BOOST_TEST(send(large).code() == errc::none);
}

BOOST_DATA_TEST_CASE(the_last_copy_of_a_claim_discards_its_message, claimed_sizes, size) {
  auto copy = std::optional{send_and_claim(size)};
  std::ignore = claimed_message{*copy};
  overtake();
  BOOST_TEST(sends[0].ready() == (size != too_large));
  copy.reset();
  BOOST_TEST(sends[0].code() == errc::none);
  BOOST_TEST(!server->probe(any_tag));
}

BOOST_DATA_TEST_CASE(a_receive_outlives_its_claim_and_a_lost_link, claimed_sizes, size) {
  auto claimed = std::optional{send_and_claim(size)};
  to_server.drop_link();
  auto& bytes = buffers.emplace_back(size);
  const auto receiving = started{claimed->receive(bytes)};
  claimed.reset();
  BOOST_TEST(receiving.code() == errc::none);
  BOOST_TEST(matches(bytes, {0, 0}));
  BOOST_TEST(sends[0].code() == errc::none);
  client.await(event_kind::resumed);
}

BOOST_DATA_TEST_CASE(only_a_buffered_claim_outlives_its_session, claimed_sizes, size) {
  const auto claimed = send_and_claim(size);
  to_client.close(duration{0});
  server.await(event_kind::closed);
  auto& bytes = buffers.emplace_back(size);
  BOOST_TEST(started{claimed.receive(bytes)}.code() ==
             (size == too_large ? errc::cancelled : errc::none));
  BOOST_TEST(matches(bytes, {0, 0}) == (size != too_large));
}

BOOST_DATA_TEST_CASE(a_claim_may_outlive_its_runtime, claimed_sizes, size) {
  const auto claimed = send_and_claim(size);
  to_client.close(duration{0});
  server.stop();
  BOOST_TEST(claimed.info().size == size);
  BOOST_TEST(!claimed.receive(buffers.emplace_back(size)).wait());
}

BOOST_AUTO_TEST_CASE(a_claim_that_its_sender_has_withdrawn_cannot_be_received) {
  const auto stop = std::stop_source{};
  const auto claimed = send_and_claim(too_large, {.stop = stop.get_token()});
  stop.request_stop();
  BOOST_TEST(sends[0].code() == errc::outcome_unknown);
  BOOST_TEST(started{claimed.receive(buffers.emplace_back(too_large))}.code() == errc::cancelled);
}

BOOST_AUTO_TEST_CASE(cancelling_the_receive_of_a_claim_discards_the_message) {
  const auto claimed = send_and_claim(too_large);
  const auto stop = std::stop_source{};
  auto& bytes = buffers.emplace_back(too_large);
  auto ending = errc::none;
  // The sender's shard is held, so that it cannot help to move the data.
  client.on_shard([&] {
    const auto receiving = started{claimed.receive(bytes, {.stop = stop.get_token()})};
    server.on_shard([] {});
    stop.request_stop();
    ending = receiving.code();
  });
  BOOST_TEST(ending == errc::cancelled);
  BOOST_TEST(sends[0].code() == errc::none);
  BOOST_TEST(!server->probe(any_tag));
}

BOOST_AUTO_TEST_CASE(small_messages_that_wait_in_line_can_be_claimed_too) {
  constexpr std::uint32_t count = 12;
  for (std::uint32_t tag = 0; tag < count; ++tag) {
    send(30 * kib);
  }
  // The first three fill the budget, and stay there.
  for (std::uint32_t tag = 4; tag < count; ++tag) {
    auto next = std::optional<claimed_message>{};
    eventually([&] { return (next = to_client.claim(tag_pattern{tag - 1})).has_value(); });
    if (tag % 2 == 0) {
      next->discard();
    } else {
      must(started{next->receive(buffers.emplace_back(30 * kib))}.wait());
      BOOST_TEST(matches(buffers.back(), {0, tag - 1}));
    }
  }
  BOOST_TEST((receives(count - 1) && receives(0)));
  BOOST_TEST(sends_ending_with(errc::none) == count);
}

BOOST_AUTO_TEST_CASE(threads_that_race_to_claim_get_each_message_once) {
  constexpr std::uint32_t count = 200;
  // So that the budget has room for all the small ones, and none waits in line.
  server->set_large_unexpected(large_unexpected::leave_at_sender);
  for (std::uint32_t tag = 0; tag < count; ++tag) {
    send(tag % 2 == 0 ? large : small);
  }
  overtake();
  const auto claim_all = [&] {
    auto tags = std::vector<std::uint32_t>{};
    while (const auto next = server->claim(any_tag)) {
      auto bytes = byte_vector(next->info().size);
      const auto tag = static_cast<std::uint32_t>(must(next->receive(bytes).wait()).tag);
      tags.push_back(matches(bytes, {0, tag}) ? tag : count);
    }
    return tags;
  };
  auto rival = std::async(std::launch::async, claim_all);
  auto all = claim_all();
  BOOST_TEST(std::ranges::is_sorted(all));
  std::ranges::copy(rival.get(), std::back_inserter(all));
  std::ranges::sort(all);
  BOOST_TEST_REQUIRE(all.size() == count);
  BOOST_TEST((all.back() == count - 1 && std::ranges::adjacent_find(all) == all.end()));
  BOOST_TEST(sends_ending_with(errc::none) == count);
}

BOOST_AUTO_TEST_CASE(a_claimed_message_that_waits_in_line_is_discarded_with_its_cancelled_receive) {
  auto options = test_options();
  options.max_receives = 1;
  const auto receiver = node{options};
  receiver->set_large_unexpected(large_unexpected::leave_at_sender);
  const auto sender = node{stalled_client::turned()};
  const auto peer = must(sender->connect(receiver.listen()));
  const auto turn_until = [&](auto done) {
    eventually([&] { return sender->shard().poll(), done(); });
  };
  const auto sent = pattern({}, 8 * mib);
  const auto deferred = started{peer.send_tagged(1, sent)};
  const auto in_line = started{peer.send_tagged(2, sent)};
  turn_until([&] { return receiver->probe(tag_pattern{2}).has_value(); });

  auto target = byte_vector(sent.size());
  const auto stop = std::stop_source{};
  const auto receiving =
      started{receiver->claim(tag_pattern{2}).value().receive(target, {.stop = stop.get_token()})};
  turn_until([&] {
    auto begun = false;
    receiver.on_shard([&] { begun = target[8] != std::byte{}; });
    return begun;
  });
  stop.request_stop();
  BOOST_TEST(receiving.code() == errc::cancelled);
  receiver->claim(tag_pattern{1}).value().discard();
  turn_until(
      [&] { return deferred.ready() && (in_line.ready() || receiver->probe(tag_pattern{2})); });
  BOOST_TEST_REQUIRE(!receiver->probe(tag_pattern{2}));
  BOOST_TEST(in_line.code() == errc::none);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
