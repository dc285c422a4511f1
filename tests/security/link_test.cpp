#include <boost/test/unit_test.hpp>

#include "security/raw_peer.hpp"

namespace weft::test {
namespace {

runtime_options wanting(encryption links) {
  static const auto key = must(generate_key());
  auto options = test_options();
  options.domain.auth_key = key;
  options.encrypt = links;
  return options;
}

BOOST_AUTO_TEST_SUITE(links)

BOOST_AUTO_TEST_CASE(a_link_is_encrypted_if_either_side_asks_for_it) {
  using enum encryption;
  const auto kind = transport_under_test();
  for (const auto& [ours, theirs] :
       {std::pair{none, none}, {none, tcp}, {tcp, none}, {all, none}, {none, all}}) {
    const auto server = node{wanting(theirs)};
    const auto client = node{wanting(ours)};
    const auto peer = client.connect(server.listen());
    start_stream(peer, {.count = 6, .sizes = {9, 5001, 70001}}).must_succeed();
    server.await_messages(6);
    const bool expected = kind == transport::tcp
                              ? ours != none || theirs != none
                              : kind != transport::shm && (ours == all || theirs == all);
    BOOST_TEST(peer.info().encrypted == expected);
    BOOST_TEST(server->peers().at(0).encrypted == expected);
  }
}

BOOST_AUTO_TEST_CASE(streams_in_both_directions_survive_the_loss_of_encrypted_links) {
  const auto pair = connected_pair{wanting(encryption::all)};
  constexpr std::size_t rounds = 4;
  const auto count = scaled(2000);
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const auto plan = stream_plan{{round, 0}, count, {8, 13, 16 * kib - 8, 4001, 200 * kib + 3, 8}};
    const auto streams =
        std::array{start_stream(pair.to_server, plan), start_stream(pair.to_client, plan)};
    pair.server.await_messages(round * count + 1);
    pair.to_server.drop_link();
    for (const auto& each : streams) {
      each.must_succeed();
    }
    pair.client.await(event_kind::resumed, round + 1);
  }
  for (const auto* side : {&pair.server, &pair.client}) {
    BOOST_TEST(side->await_messages(rounds * count).messages == rounds * count);
    BOOST_TEST(side->metric("weft_protocol_errors_total") == 0U);
  }
}

BOOST_AUTO_TEST_CASE(puts_gets_and_atomics_travel_as_messages_when_all_is_encrypted) {
  const auto pair = connected_pair{wanting(encryption::all)};
  const auto target = must(pair.server->allocate_region(300 * kib, {rights::all}));
  for (std::uint32_t round = 0; round < 3; ++round) { // From the second on, plain verbs has a key.
    for (const auto size : {std::size_t{24}, 300 * kib}) {
      auto back = byte_vector(size);
      must(pair.to_server.put(pattern({7, round}, size), target.descriptor(), 0).wait());
      must(pair.to_server.get(back, target.descriptor(), 0).wait());
      BOOST_TEST(matches(back, {7, round}));
    }
    BOOST_TEST(
        must(pair.to_server.fetch_atomic<std::uint64_t>(atomic_op::add, target.descriptor(), 0, 1)
                 .wait()) == pattern_word({7, round}, 0));
  }
  // Shared memory is never encrypted, so there a get still reads the mapped region.
  BOOST_TEST((pair.client.metric("weft_one_sided_operations_total") == 0U) ==
             pair.to_server.info().encrypted);
}

BOOST_AUTO_TEST_CASE(a_region_of_another_domain_cannot_be_reached) {
  const auto pair = connected_pair{wanting(encryption::tcp)};
  const auto other = must(pair.server->open_domain({"other", must(generate_key())}));
  const auto hidden = must(other.allocate_region(4 * kib, {rights::all}));
  auto bytes = byte_vector(8);
  for (int round = 0; round < 2; ++round) {
    BOOST_TEST(code_of(pair.to_server.get(bytes, hidden.descriptor(), 0).wait()) ==
               errc::invalid_key);
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
