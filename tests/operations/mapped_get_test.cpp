// Gets from a region that weft allocated, by a peer on the same host.

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "support/usage.hpp"

namespace weft::test {
namespace {

/// The client has had its first get, and so has the region mapped.
struct mapping_client : stalled_client {
  mapping_client() : stalled_client{rights::remote_read | rights::remote_write} {
    fill(big.bytes(), {3, 3});
    BOOST_TEST(turn_for(started{peer.get(std::span{local}.first(mib), named, 0)}) == errc::none);
    std::ranges::fill(local, std::byte{});
  }

  region_descriptor named = big.descriptor();
};

BOOST_FIXTURE_TEST_SUITE(mapped_gets, mapping_client)

BOOST_AUTO_TEST_CASE(they_need_nothing_of_the_owner_and_are_counted_at_both_ends) {
  pause(server, to_slow);
  BOOST_TEST(turn_for(started{peer.get(std::span{local}.first(8), named, 0)}) == errc::none);
  BOOST_TEST(turn_for(started{peer.run(must(transfer::get_strided(
                 {local, named, 0, 4096, 8192, 4096, 4096})))}) == errc::none);
  BOOST_TEST(matches(local, {3, 3}));
  BOOST_TEST(slow.metric("weft_one_sided_operations_total") == 2U);
  to_slow.resume_delivery();
  BOOST_TEST(turn_for(started{peer.flush()}) == errc::none);
  BOOST_TEST(server.metric("weft_messages_received_total", {{"operation", "get"}}) == 3U);
}

BOOST_AUTO_TEST_CASE(a_closed_region_is_unmapped_while_the_link_stays_busy) {
  const auto word = std::span{local}.first(8);
  const auto mappings = [] { return usage::of(::getpid()).shared_mappings; };
  const auto before = mappings();
  {
    const auto brief = must(server->allocate_region(mib, {rights::remote_read}));
    BOOST_TEST(turn_for(started{peer.get(word, brief.descriptor(), 0)}) == errc::none);
    turn_until([&] { return mappings() >= before + 2; });
  }
  eventually([&] {
    BOOST_TEST(turn_for(started{peer.put(word, named, 0)}) == errc::none);
    return mappings() <= before;
  });
}

BOOST_AUTO_TEST_CASE(the_owner_still_refuses_a_wrong_one) {
  auto wrong_key = named;
  ++wrong_key.key;
  BOOST_TEST(turn_for(started{peer.get(local, wrong_key, 0)}) == errc::invalid_key);
  BOOST_TEST(turn_for(started{peer.get(local, named, 1)}) == errc::out_of_bounds);
  must(big.revoke().wait());
  BOOST_TEST(turn_for(started{peer.get(local, named, 0)}) == errc::invalid_key);
  BOOST_TEST((local[8] == std::byte{}));
}

BOOST_AUTO_TEST_CASE(one_never_sees_what_is_written_after_its_region_was_revoked) {
  const auto reading = started{peer.get(local, named, 0)};
  turn_until([&] { return local[8] != std::byte{}; });
  must(big.revoke().wait());
  std::ranges::fill(big.bytes(), untouched);
  BOOST_TEST(turn_for(reading) == errc::invalid_key);
  BOOST_TEST(std::ranges::search_n(local, 16, untouched).empty());
  BOOST_TEST(kept_its_link());
}

BOOST_AUTO_TEST_CASE(one_that_is_cancelled_halfway_leaves_its_buffer_alone) {
  const auto stop = std::stop_source{};
  const auto reading = started{peer.get(local, named, 0, {.stop = stop.get_token()})};
  turn_until([&] { return local[8] != std::byte{}; });
  stop.request_stop();
  BOOST_TEST(turn_for(reading) == errc::outcome_unknown);
  std::ranges::fill(local, untouched);
  BOOST_TEST(turn_for(started{peer.deliver(checked_id, pattern({}), {.fence = true})}) ==
             errc::none);
  BOOST_TEST(is_untouched(local));
}

BOOST_AUTO_TEST_CASE(a_fence_and_a_flush_wait_for_one_and_it_outlasts_its_link) {
  const auto reading = started{peer.get(local, named, 0)};
  std::ignore = started{peer.put(pattern({7, 7}), named, local.size() - 8, {.fence = true})};
  peer.drop_link();
  BOOST_TEST(turn_for(started{peer.flush()}) == errc::none);
  BOOST_TEST((reading.ready() && matches(local, {3, 3}) && matches(big.bytes().last(8), {7, 7})));
  BOOST_TEST(slow.history() == "connected degraded resumed");
}

BOOST_AUTO_TEST_CASE(one_sees_an_earlier_put) {
  pause(server, to_slow);
  std::ignore = started{peer.put(pattern({7, 7}), named, 0)};
  const auto reading = started{peer.get(std::span{local}.first(8), named, 0)};
  to_slow.resume_delivery();
  BOOST_TEST(turn_for(reading) == errc::none);
  BOOST_TEST(matches(std::span{local}.first(8), {7, 7}));
}

BOOST_AUTO_TEST_CASE(more_regions_than_a_link_keeps_mapped_all_give_their_own_bytes) {
  auto regions = std::vector<region>{};
  for (std::uint32_t index = 0; index < 300; ++index) {
    fill(regions.emplace_back(must(server->allocate_region(64, {rights::remote_read}))).bytes(),
         {0, index});
  }
  auto bytes = byte_vector(64);
  for (std::uint32_t step = 0; step < 1200; ++step) {
    const auto index = step / 2 % 300;
    must(to_server.get(bytes, regions[index].descriptor(), 0).wait());
    BOOST_TEST_REQUIRE(matches(bytes, {0, index}));
  }
  BOOST_TEST(client.metric("weft_one_sided_operations_total") != 0U);
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
