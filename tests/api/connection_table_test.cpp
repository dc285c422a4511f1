#include <set>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Connection id to session id, for each session that the node has announced.
std::multimap<std::uint64_t, std::uint64_t> sessions_of(const node& side) {
  auto distinct = std::set<std::pair<std::uint64_t, std::uint64_t>>{};
  for (const auto& event : side.events()) {
    if (event.kind == event_kind::connected) {
      const auto info = event.endpoint.info();
      distinct.emplace(info.connection_id, info.session_id);
    }
  }
  return {distinct.begin(), distinct.end()};
}

struct two_listeners {
  node left;
  node right;
  std::string left_address = left.listen();
  std::string right_address = right.listen();

  [[nodiscard]] endpoint from_left(const std::string& channel) const {
    return must(left->connect(right_address, {.channel = channel}));
  }

  [[nodiscard]] endpoint from_right(const std::string& channel) const {
    return must(right->connect(left_address, {.channel = channel}));
  }

  void check_endpoint_count(std::size_t expected) const {
    for (const auto* side : {&left, &right}) {
      eventually([&] { return sessions_of(*side).size() >= expected; });
      eventually([&] { return side->endpoint_actors() == expected; });
      BOOST_TEST(sessions_of(*side).size() == expected);
      BOOST_TEST(side->count(event_kind::reset) == 0U);
    }
    BOOST_TEST((sessions_of(left) == sessions_of(right)));
  }
};

} // namespace

BOOST_AUTO_TEST_SUITE(connection_table)

BOOST_AUTO_TEST_CASE(m_and_n_connects_on_a_channel_end_in_the_larger_number_paired_by_id) {
  auto random = seeded_random();
  using counts = std::pair<std::size_t, std::size_t>;
  for (const auto& [m, n] : {counts{1, 1}, {3, 0}, {0, 2}, {2, 5}, {5, 2}, {6, 6}}) {
    BOOST_TEST_INFO_SCOPE("m = " << m << ", n = " << n);
    const auto nodes = two_listeners{};
    auto lefts = std::vector<endpoint>{};
    auto rights = std::vector<endpoint>{};
    while (lefts.size() < m || rights.size() < n) {
      if (rights.size() == n || (lefts.size() < m && pick(random, 0, 1) == 0)) {
        lefts.push_back(nodes.from_left("gossip"));
      } else {
        rights.push_back(nodes.from_right("gossip"));
      }
      dawdle(pick(random, 0, 300) * 1us);
    }

    for (const auto* side : {&lefts, &rights}) {
      for (auto k = std::size_t{0}; k < side->size(); ++k) {
        await_link(side->at(k));
        BOOST_TEST(side->at(k).info().connection_id == k);
        BOOST_TEST(side->at(k).info().channel == "gossip");
      }
    }
    for (auto k = std::size_t{0}; k < std::min(m, n); ++k) {
      BOOST_TEST(lefts[k].info().session_id == rights[k].info().session_id);
    }
    nodes.check_endpoint_count(std::max(m, n));
  }
}

BOOST_FIXTURE_TEST_CASE(a_later_connect_adopts_the_endpoint_that_the_peer_made, two_listeners) {
  const auto first = left.connect(right_address, {.channel = "gossip"});
  const auto accepted = right.await(event_kind::connected).endpoint;

  // One task, so that all of these are queued before the greeting can have named the peer.
  auto later = endpoint{};
  right.on_shard([&] {
    later = from_right("gossip");
    for (auto index = std::uint32_t{0}; index < 50; ++index) {
      must(later.send(checked_id, pattern({0, index}, index == 20 ? 100 * kib : 100)));
    }
  });
  for (auto index = std::uint32_t{50}; index < 500; ++index) {
    retry(later, [&] { return later.send(checked_id, pattern({0, index})); });
  }
  flush(later);

  BOOST_TEST((later == accepted));
  BOOST_TEST(left.await_messages(500).messages == 500U);
  BOOST_TEST(later.info().session_id == first.info().session_id);
  BOOST_TEST(first.info().status == endpoint_status::connected);
  BOOST_TEST(left.history() == "connected");
  check_endpoint_count(1);
}

BOOST_FIXTURE_TEST_CASE(either_side_of_a_pair_can_lose_the_link_and_keep_the_session,
                        two_listeners) {
  const auto ends = std::vector{from_left("gossip"), from_right("gossip")};
  for (auto round = std::uint32_t{0}; round < 4; ++round) {
    await_link(ends[0]);
    await_link(ends[1]);
    ends[round % 2].drop_link();
    left.await(event_kind::resumed, round + 1);
    right.await(event_kind::resumed, round + 1);
    BOOST_TEST(!deliver(ends[0], checked_id, pattern({0, round})));
    BOOST_TEST(!deliver(ends[1], checked_id, pattern({0, round})));
  }
  BOOST_TEST(left.await_messages(4).messages == 4U);
  BOOST_TEST(right.await_messages(4).messages == 4U);
  check_endpoint_count(1);
}

BOOST_FIXTURE_TEST_CASE(connects_without_a_channel_never_pair, two_listeners) {
  const auto one = left.connect(right_address);
  const auto other = right.connect(left_address);
  BOOST_TEST(one.info().session_id != other.info().session_id);
  check_endpoint_count(2);
}

BOOST_FIXTURE_TEST_CASE(connection_ids_count_from_zero_for_each_peer_and_channel, two_listeners) {
  const auto third = node{};
  const auto ids = std::vector{
      left.connect(right_address, {.channel = "a"}).info().connection_id,
      left.connect(right_address, {.channel = "a"}).info().connection_id,
      right.connect(left_address, {.channel = "b"}).info().connection_id,
      third.connect(right_address, {.channel = "a"}).info().connection_id,
  };
  BOOST_TEST(ids == (std::vector<std::uint64_t>{0, 1, 0, 0}), boost::test_tools::per_element());
  right.await(event_kind::connected, 4);
  BOOST_TEST(sessions_of(right).size() == 4U);
}

BOOST_FIXTURE_TEST_CASE(a_closed_id_is_not_used_again_by_either_side, two_listeners) {
  const auto first = left.connect(right_address, {.channel = "gossip"});
  first.close();
  left.await(event_kind::closed);
  right.await(event_kind::closed);

  const auto here = right.connect(left_address, {.channel = "gossip"});
  const auto there = from_left("gossip");
  await_link(there);
  BOOST_TEST(here.info().connection_id == 1U);
  BOOST_TEST(there.info().session_id == here.info().session_id);
}

BOOST_AUTO_TEST_CASE(a_new_incarnation_of_the_peer_starts_from_zero) {
  const auto steady = node{};
  auto options = test_options();
  options.name = "store-1";
  auto where = std::string{"127.0.0.1:0"};
  for (auto life = 0; life < 2; ++life) {
    const auto peer = node{options};
    where = peer.listen(where);
    for (auto id = std::uint64_t{0}; id < 2; ++id) {
      const auto dialled = steady.connect(where, {.channel = "gossip"});
      BOOST_TEST(dialled.info().connection_id == id);
      dialled.close();
      steady.await(event_kind::closed, 1, dialled);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_runtime_connects_to_itself_and_never_pairs_with_itself) {
  const auto alone = node{};
  const auto where = alone.listen();
  const auto first = alone.connect(where, {.channel = "loop"});
  const auto second = alone.connect(where, {.channel = "loop"});
  BOOST_TEST(first.info().session_id != second.info().session_id);
  alone.await(event_kind::connected, 4);
  BOOST_TEST(alone.endpoint_actors() == 4U);

  const auto speaker = watched<endpoint>{};
  alone->on_message(spare_id, [speaker](message arrived) { speaker.set(arrived.endpoint()); });
  BOOST_TEST_REQUIRE(!deliver(first, spare_id, {}));
  const auto far_end = speaker.get();
  BOOST_TEST((far_end != first && far_end != second));
  BOOST_TEST(far_end.info().session_id == first.info().session_id);

  start_stream(first, {{0, 0}, 20, {100, 200 * kib}}).must_succeed();
  start_stream(far_end, {{1, 0}, 20, {100, 200 * kib}}).must_succeed();
  BOOST_TEST(alone.await_messages(40).messages == 40U);
}

BOOST_AUTO_TEST_SUITE_END()
