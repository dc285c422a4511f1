// Receives with masks or from any source match in MPI's order.

#include <list>

#include <boost/test/unit_test.hpp>

#include "operations/matching_rig.hpp"

namespace weft::test {
namespace {

/// Two peers send to one server. Each step ends before the next begins, so that two plain lists
/// tell which receive has to get which message.
struct modelled_matching : tagging_pair {
  struct sent {
    std::size_t source;
    std::uint64_t tag;
    label name;
  };

  struct posted {
    std::optional<std::size_t> source;
    tag_pattern wanted;
    const byte_vector* bytes;
    started<receipt> ending;

    [[nodiscard]] bool accepts(const sent& candidate) const {
      return source.value_or(candidate.source) == candidate.source &&
             ((candidate.tag ^ wanted.tag) & ~wanted.ignore) == 0;
    }
  };

  modelled_matching() : tagging_pair{mib} {}

  void send_from(std::size_t source, std::uint64_t tag, std::size_t size) {
    const auto next = sent{source, tag, {1, static_cast<std::uint32_t>(sends.size())}};
    const auto& peer = senders.at(source);
    sends.emplace_back(peer.send_tagged(tag, buffers.emplace_back(pattern(next.name, size))));
    must(started{peer.deliver(spare_id, {})}.wait());
    const auto taker =
        std::ranges::find_if(receives, [&](const posted& each) { return each.accepts(next); });
    if (taker == receives.end()) {
      messages.push_back(next);
    } else {
      check(*taker, next);
      receives.erase(taker);
    }
  }

  void post(std::optional<std::size_t> source, tag_pattern wanted) {
    auto& bytes = buffers.emplace_back(large);
    const auto next = posted{source, wanted, &bytes,
                             source ? sources.at(*source).receive_tagged(wanted, bytes)
                                    : server->receive_tagged(wanted, bytes)};
    const auto taken =
        std::ranges::find_if(messages, [&](const sent& each) { return next.accepts(each); });
    if (taken == messages.end()) {
      receives.push_back(next);
    } else {
      check(next, *taken);
      messages.erase(taken);
    }
  }

  void check(const posted& receive, const sent& expected) {
    const auto got = must(receive.ending.wait());
    BOOST_TEST_REQUIRE((got.source == sources.at(expected.source) && got.tag == expected.tag));
    BOOST_TEST_REQUIRE(matches(std::span{*receive.bytes}.first(got.size), expected.name));
    ++matched;
  }

  std::array<endpoint, 2> senders{to_server, client.connect(server_address)};
  std::array<endpoint, 2> sources{to_client, server.await(event_kind::connected, 2).endpoint};
  std::list<sent> messages;
  std::list<posted> receives;
  std::size_t matched = 0;
};

BOOST_FIXTURE_TEST_SUITE(match_order, modelled_matching)

BOOST_AUTO_TEST_CASE(a_message_goes_to_the_oldest_receive_and_not_to_the_most_exact) {
  post({}, any_tag);
  post(0, {0x10, 0x0f});
  post({}, {0x12});
  post(0, {0x12});
  post(0, any_tag);
  for (auto count = 0; count < 5; ++count) {
    send_from(0, 0x12, small);
  }
  BOOST_TEST(matched == 5U);
}

BOOST_AUTO_TEST_CASE(any_mix_of_masks_sources_and_sizes_matches_as_two_plain_lists_do) {
  auto random = seeded_random();
  server->set_large_unexpected(large_unexpected::leave_at_sender);
  // In waves, so that each list grows long. There are more masks than the tables index.
  for (std::size_t step = 0; step < 480; ++step) {
    const auto tag = pick(random, 0, 7);
    if (pick(random, 0, 9) < (step / 60 % 2 == 0 ? 8U : 2U)) {
      send_from(pick(random, 0, 1), tag, pick(random, 0, 3) == 0 ? large : small);
    } else if (const auto source = pick(random, 0, 3); source < 2) {
      post(source, {tag, pick(random, 0, 7)});
    } else {
      post({}, {tag, pick(random, 0, 7)});
    }
  }
  while (!messages.empty()) {
    post({}, any_tag);
  }
  BOOST_TEST(sends_ending_with(errc::none) == matched);
  BOOST_TEST(std::ranges::none_of(receives, [](const auto& each) { return each.ending.ready(); }));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
