// A put or a get of many ranges, as one prepared object.

#include <sys/mman.h>

#include <numeric>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "memory/pages.hpp"
#include "operations/rig.hpp"

namespace weft::test {
namespace {

/// All of `local`, cut into pieces of `size`, each for a random piece of the region, in a random
/// order.
template <class Byte>
std::vector<transfer_part<Byte>> shuffled_parts(std::span<Byte> local,
                                                const region_descriptor& region, std::size_t size) {
  auto random = seeded_random();
  auto places = std::vector<std::size_t>(local.size() / size);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::shuffle(places, random);
  auto parts = std::vector<transfer_part<Byte>>{};
  for (const auto place : places) {
    parts.push_back({local.subspan(parts.size() * size, size), region, place * size});
  }
  std::ranges::shuffle(parts, random);
  return parts;
}

template <class Byte>
bool have_landed(const std::vector<transfer_part<Byte>>& parts, std::span<const std::byte> remote) {
  return std::ranges::all_of(parts, [&](const auto& part) {
    return std::ranges::equal(part.local, remote.subspan(part.offset, part.local.size()));
  });
}

transfer whole_put(std::span<const std::byte> local, const region_descriptor& region) {
  return must(transfer::put(std::array{put_part{local, region, 0}}));
}

const auto both_ways = boost::unit_test::data::make({false, true});

BOOST_FIXTURE_TEST_SUITE(transfers, region_pair)

BOOST_DATA_TEST_CASE(every_range_lands_each_time_that_a_transfer_is_run,
                     boost::unit_test::data::make<std::size_t>({8, 40, 4096, 200 * kib}) *
                         both_ways,
                     size, allocated) {
  const auto count = size == 8 ? scaled(120'000) : size == 40 ? 1500 : mib / size;
  const auto target = allocated ? must(server->allocate_region(mib, {rights::all})) : whole;
  auto local = byte_vector(count * size);
  const auto pinned = must(client->register_region(local));
  const auto puts = shuffled_parts<const std::byte>(local, target.descriptor(), size);
  const auto gets = shuffled_parts<std::byte>(local, target.descriptor(), size);
  const auto put = must(transfer::put(puts));
  const auto get = must(transfer::get(gets));
  BOOST_TEST((put.size_bytes() == local.size() && get.size_bytes() == local.size()));
  for (std::uint32_t round = 0; round < 2; ++round) {
    fill(local, {1, round});
    must(to_server.run(put).wait());
    BOOST_TEST(have_landed(puts, target.bytes()));
    fill(local, {2, round});
    must(to_server.run(get).wait());
    BOOST_TEST(have_landed(gets, target.bytes()));
  }
  BOOST_TEST(client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(a_strided_transfer_moves_its_ranges_and_leaves_the_gaps) {
  const auto sent = pattern({}, 300 * 500);
  must(to_server.run(must(transfer::put_strided({sent, remote, 7, 300, 500, 300, 1000}))).wait());
  auto back = byte_vector(400 * 500, untouched);
  must(to_server.run(must(transfer::get_strided({back, remote, 7, 300, 500, 400, 1000}))).wait());
  for (std::size_t index = 0; index < 500; ++index) {
    const auto due = std::span{sent}.subspan(index * 300, 300);
    BOOST_TEST_REQUIRE(std::ranges::equal(at(7 + index * 1000, 300), due));
    BOOST_TEST_REQUIRE(std::ranges::equal(std::span{back}.subspan(index * 400, 300), due));
    BOOST_TEST_REQUIRE((is_untouched(at(307 + index * 1000, 700)) &&
                        is_untouched(std::span{back}.subspan(index * 400 + 300, 100))));
  }
}

BOOST_AUTO_TEST_CASE(neighbouring_ranges_merge_and_an_empty_transfer_completes) {
  auto local = byte_vector(4000);
  BOOST_TEST(must(transfer::get_strided({local, remote, 0, 10, 100, 40, 10})).remote_ranges() ==
             1U);
  BOOST_TEST(must(transfer::get_strided({local, remote, 0, 10, 100, 10, 11})).remote_ranges() ==
             100U);
  must(to_server.run(must(transfer::get({}))).wait());
  must(to_server.run_and_notify(must(transfer::put({})), checked_id, pattern({})).wait());
  BOOST_TEST(server.await_messages(1).messages == 1U);
}

BOOST_AUTO_TEST_CASE(a_wrong_range_is_refused_with_its_index) {
  const auto local = pages{3 * page};
  auto parts = std::vector<get_part>(5, {local.bytes().first(page), remote, 0});
  const auto is_refused = [&](errc code, get_part wrong) {
    parts[3] = wrong;
    const auto why = error_of(transfer::get(parts));
    return why.code() == code && why.message().starts_with("range 3: ");
  };
  auto write_only = remote;
  write_only.access = rights::remote_write;
  BOOST_TEST(is_refused(errc::out_of_bounds, {local.bytes(), remote, mib - page}));
  BOOST_TEST(is_refused(errc::out_of_bounds, {local.bytes(), remote, ~std::uint64_t{0}}));
  BOOST_TEST(is_refused(errc::access_denied, {local.bytes(), write_only, 0}));
  BOOST_REQUIRE(mprotect(&local.bytes()[2 * page], page, PROT_READ) == 0);
  BOOST_TEST(is_refused(errc::read_only_memory, {local.bytes(), remote, 0}));
  BOOST_TEST(transfer::put(std::array{put_part{local.bytes(), remote, 0}}).has_value());
  BOOST_REQUIRE(mprotect(&local.bytes()[2 * page], page, PROT_NONE) == 0);
  BOOST_TEST(is_refused(errc::unmapped_memory, {local.bytes(), remote, 0}));

  const auto first = local.bytes().first(page);
  BOOST_TEST(
      mentions(error_of(transfer::get_strided({first, remote, 0, 1024, 9, 1024, 0})), "range 4: "));
  BOOST_TEST(
      mentions(error_of(transfer::get_strided({first, remote, 8, 8, 9, 0, ~std::uint64_t{0}})),
               "range 1: "));
  BOOST_TEST(code_of(transfer::get_strided({first, remote, 0, 1, max_transfer_ranges, 0, 0})) ==
             errc::none);
  const auto too_many =
      error_of(transfer::get_strided({first, remote, 0, 1, max_transfer_ranges + 1, 0, 0}));
  BOOST_TEST((too_many.code() == errc::limit_reached && mentions(too_many, "range 1500000: ")));
  BOOST_TEST(code_of(to_server
                         .run_and_notify(whole_put(first, remote), checked_id,
                                         byte_vector(large_message_bytes))
                         .wait()) == errc::message_too_large);
  BOOST_TEST(is_untouched(*memory));
}

BOOST_DATA_TEST_CASE(a_transfer_that_the_peer_refuses_touches_nothing_and_fails_alone,
                     boost::unit_test::data::make<std::size_t>({16, 400}), size) {
  const auto sent = pattern({}, 2000 * size);
  auto parts = shuffled_parts<const std::byte>(sent, remote, size);
  parts.back().region = must(server->register_region(*memory, {rights::all})).descriptor();
  pause(server, to_client);
  const auto refused =
      started{to_server.run_and_notify(must(transfer::put(parts)), checked_id, pattern({9, 0}))};
  const auto behind = started{to_server.deliver(checked_id, pattern({}))};
  to_client.resume_delivery();
  BOOST_TEST(refused.code() == errc::invalid_key);
  BOOST_TEST(behind.code() == errc::none);
  flush(to_server);
  BOOST_TEST((is_untouched(*memory) && server.received().get().messages == 1));
}

BOOST_AUTO_TEST_CASE(a_list_beyond_the_peers_receive_budget_is_refused) {
  auto options = test_options();
  options.receive_budget_bytes = 100 * kib;

  const auto pair = region_pair{options};
  auto local = byte_vector(8);
  auto closed = pair.remote; // So that no card can carry it out.
  ++closed.generation;
  const auto listing = [&](std::size_t count) {
    return code_of(
        pair.to_server.run(must(transfer::get_strided({local, closed, 0, 1, count, 0, 2}))).wait());
  };
  BOOST_TEST(listing(100 * kib / 40 + 1) == errc::message_too_large);
  BOOST_TEST(listing(100 * kib / 40) == errc::invalid_key);
}

BOOST_AUTO_TEST_CASE(
    the_notification_finds_all_of_a_put_landed_though_links_break_and_comes_before_a_close) {
  constexpr std::uint32_t rounds = 8;
  constexpr std::size_t block = mib / rounds;
  const auto right = occurrences{};
  server->on_message(spare_id, [all = memory, right](message told) {
    const auto name = label_of(told.bytes());
    if (matches(std::span{*all}.subspan(name.index * block, block), name)) {
      right.add();
    }
  });
  auto blocks = std::vector<byte_vector>(rounds);
  auto running = std::vector<started<void>>{};
  for (std::uint32_t index = 0; index < rounds; ++index) {
    blocks[index] = pattern({0, index}, block);
    auto parts = std::vector<put_part>{};
    for (auto end = block; end != 0; end -= 2 * kib) {
      parts.push_back({std::span{blocks[index]}.first(end).last(2 * kib), remote,
                       index * block + end - 2 * kib});
    }
    running.emplace_back(
        to_server.run_and_notify(must(transfer::put(parts)), spare_id, pattern({0, index})));
    if (index == 3) {
      to_server.drop_link();
      client.await(event_kind::resumed);
    }
  }
  to_server.close(patience());
  BOOST_TEST(client.await(event_kind::closed).unconfirmed == 0U);
  BOOST_TEST(
      std::ranges::all_of(running, [](const auto& each) { return each.code() == errc::none; }));
  BOOST_TEST(right.count() == rounds);
}

BOOST_AUTO_TEST_CASE(a_later_put_that_fails_does_not_take_a_notification_along) {
  const auto told = occurrences{};
  server->on_message(spare_id, [told](message /*landed*/) { told.add(); });
  auto local = byte_vector(mib);
  auto stale = remote;
  ++stale.generation;
  const auto transfers =
      std::array{must(transfer::put(shuffled_parts<const std::byte>(local, remote, 16 * kib))),
                 must(transfer::get(shuffled_parts<std::byte>(local, remote, 16 * kib)))};
  for (std::size_t round = 0; round < 10; ++round) {
    const auto moving = started{to_server.run_and_notify(transfers.at(round % 2), spare_id, {})};
    BOOST_TEST(code_of(to_server.put(pattern({}), stale, 0).wait()) == errc::invalid_key);
    must(moving.wait());
    told.reach(round + 1);
  }
}

BOOST_AUTO_TEST_CASE(the_notification_of_a_get_frees_the_peers_memory) {
  const auto told = occurrences{};
  server->on_message(spare_id, [all = memory, told](message /*read*/) {
    fill(*all, {5, 5});
    told.add();
  });
  auto local = byte_vector(mib);
  must(to_server
           .run_and_notify(must(transfer::get(shuffled_parts<std::byte>(local, remote, 16 * kib))),
                           spare_id, {})
           .wait());
  told.reach(1);
  BOOST_TEST(is_untouched(local));
}

BOOST_DATA_TEST_CASE_F(stalled_client,
                       a_put_that_is_cancelled_or_loses_its_region_halfway_fails_alone, both_ways,
                       revoked) {
  const auto stop = std::stop_source{};
  const auto writing =
      started{peer.run_and_notify(whole_put(local, granted->descriptor()), checked_id,
                                  pattern({9, 0}), {.stop = stop.get_token()})};
  const auto behind = started{peer.deliver(checked_id, pattern({}))};
  turn_until([&] {
    auto begun = false;
    server.on_shard([&] { begun = big.bytes()[8] != std::byte{}; });
    return begun;
  });
  revoked ? must(granted->revoke().wait()) : static_cast<void>(stop.request_stop());
  BOOST_TEST(turn_for(writing) == (revoked ? errc::invalid_key : errc::outcome_unknown));
  std::ranges::fill(local, untouched);
  BOOST_TEST(turn_for(behind) == errc::none);
  BOOST_TEST(std::ranges::search_n(big.bytes(), 16, untouched).empty());
  BOOST_TEST(turn_for(started{peer.flush()}) == errc::none);
  BOOST_TEST(server.received().get().messages == 1U);
  BOOST_TEST(kept_its_link());
}

BOOST_DATA_TEST_CASE(a_get_that_is_cancelled_or_loses_its_grant_halfway_fails_alone,
                     both_ways* both_ways, revoked, mappable) {
  auto rig = stalled_client{mappable ? rights::remote_read : rights::local};
  const auto stop = std::stop_source{};
  const auto pages = must(transfer::get_strided(
      {rig.local, rig.granted->descriptor(), 0, 60 * kib, 512, 64 * kib, 64 * kib}));
  const auto reading = started{rig.peer.run(pages, {.stop = stop.get_token()})};
  rig.turn_until([&] { return rig.local[8] == std::byte{}; });
  if (revoked) {
    must(rig.granted->revoke().wait());
    std::ranges::fill(rig.big.bytes(), untouched);
  } else {
    stop.request_stop();
  }
  BOOST_TEST(rig.turn_for(reading) == (revoked ? errc::invalid_key : errc::outcome_unknown));
  BOOST_TEST(std::ranges::search_n(rig.local, 16, untouched).empty());
  std::ranges::fill(rig.local, untouched);
  BOOST_TEST(rig.turn_for(started{rig.peer.deliver(checked_id, pattern({}), {.fence = true})}) ==
             errc::none);
  BOOST_TEST((is_untouched(rig.local) && rig.kept_its_link()));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
