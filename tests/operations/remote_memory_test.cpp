#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

const auto transfer_sizes = boost::unit_test::data::make<std::size_t>({100, 300 * kib});

BOOST_FIXTURE_TEST_SUITE(remote_memory, region_pair)

BOOST_DATA_TEST_CASE(a_put_and_a_get_move_exactly_their_bytes,
                     boost::unit_test::data::make<std::size_t>({0, 1, 65495, 65496, 65527, 65528,
                                                                900'001}),
                     size) {
  const auto sent = pattern({1, 1}, size);
  must(to_server.put(sent, remote, 3).wait());
  BOOST_TEST(
      (is_untouched(at(0, 3)) && matches(at(3, size), {1, 1}) && is_untouched(at(3 + size, 99))));
  auto back = byte_vector(size);
  must(to_server.get(back, remote, 3).wait());
  BOOST_TEST((back == sent));
}

BOOST_AUTO_TEST_CASE(an_alias_names_whichever_region_has_it_now) {
  const auto named = region_descriptor::of_alias(~std::uint64_t{0});
  const auto options = region_options{.access = rights::remote_read, .alias = named.key};
  auto local = byte_vector(100 * kib);
  for (std::uint32_t round = 0; round < 3; ++round) {
    const auto made = must(server->allocate_region(local.size(), options));
    const auto address = made.descriptor().address;
    fill(made.bytes(), {9, round});
    BOOST_TEST(code_of(server->allocate_region(8, options)) == errc::key_in_use);
    for (int again = 0; again < 2; ++again) {
      must(to_server.get(local, named, address).wait());
      BOOST_TEST(matches(local, {9, round}));
    }
    BOOST_TEST(code_of(to_server.get(local, named, address + 1).wait()) == errc::out_of_bounds);
    BOOST_TEST(code_of(to_server.put(local, named, address).wait()) == errc::access_denied);
    must(made.revoke().wait());
    BOOST_TEST(code_of(to_server.get(local, named, address).wait()) == errc::invalid_key);
  }
  // A region without an alias is not reached by its key alone.
  BOOST_TEST(code_of(to_server.get(local, region_descriptor::of_alias(remote.key), remote.address)
                         .wait()) == errc::invalid_key);
}

BOOST_AUTO_TEST_CASE(null_pointers_and_empty_batches_complete_once) {
  must(to_server.put({}, remote, mib).wait());
  must(to_server.get({}, remote, mib).wait());
  must(to_server.put(std::span<const put_part>{}).wait());
  must(to_server.get(std::span<const get_part>{}).wait());
  BOOST_TEST(is_untouched(*memory));
}

BOOST_DATA_TEST_CASE(a_batch_spans_regions_and_touches_nothing_if_one_part_is_wrong, transfer_sizes,
                     size) {
  const auto other = must(server->allocate_region(mib, {rights::all}));
  const auto sources =
      std::array{pattern({0, 0}, size), byte_vector{}, pattern({0, 2}, 9), pattern({0, 3}, size)};
  auto puts = std::vector<put_part>{{sources[0], remote, 500 * kib},
                                    {sources[1], remote, 0},
                                    {sources[2], other.descriptor(), 1},
                                    {sources[3], other.descriptor(), mib}};
  BOOST_TEST(code_of(to_server.put(puts).wait()) == errc::out_of_bounds);
  BOOST_TEST(is_untouched(*memory));
  puts.back().offset = 100;
  must(to_server.put(puts).wait());

  auto targets = std::array{byte_vector(size), byte_vector{}, byte_vector(9), byte_vector(size)};
  auto gets = std::vector<get_part>{};
  for (const auto& part : puts) {
    gets.push_back({targets.at(gets.size()), part.region, part.offset});
  }
  must(to_server.get(gets).wait());
  BOOST_TEST((targets == sources));
  BOOST_TEST(matches(other.bytes().subspan(100, size), {0, 3}));
}

BOOST_AUTO_TEST_CASE(a_batch_may_have_1024_parts_and_no_more) {
  const auto sent = pattern({}, 1024 * 50);
  auto parts = std::vector<put_part>{};
  for (std::size_t offset = 0; offset < sent.size(); offset += 50) {
    parts.push_back({std::span{sent}.subspan(offset, 50), remote, offset});
  }
  must(to_server.put(parts).wait());
  BOOST_TEST(matches(at(0, sent.size()), {}));
  parts.emplace_back();
  BOOST_TEST(code_of(to_server.put(parts).submit()) == errc::limit_reached);
}

BOOST_DATA_TEST_CASE(a_refused_access_has_its_own_error_changes_nothing_and_leaves_the_link_up,
                     transfer_sizes, size) {
  const auto readable = must(server->register_region(*memory, {rights::remote_read}));
  const auto writable = must(server->register_region(*memory, {rights::remote_write}));
  const auto closed = must(server->register_region(*memory, {rights::all})).descriptor();
  auto wrong_key = remote;
  ++wrong_key.key;
  auto before_a_restart = remote;
  ++before_a_restart.incarnation;
  auto forged = readable.descriptor();
  forged.access = rights::all;
  auto bytes = pattern({}, size);
  const auto refusal = [&](const region_descriptor& named, std::uint64_t offset) {
    const auto put = code_of(to_server.put(bytes, named, offset).wait());
    BOOST_TEST(code_of(to_server.get(bytes, named, offset).wait()) == put);
    return put;
  };
  for (const auto& named : {closed, wrong_key, before_a_restart}) {
    BOOST_TEST(refusal(named, 0) == errc::invalid_key);
  }
  for (const auto offset : {mib - size + 1, ~std::size_t{0}}) {
    BOOST_TEST(refusal(remote, offset) == errc::out_of_bounds);
  }
  BOOST_TEST(code_of(to_server.put(bytes, forged, 0).wait()) == errc::access_denied);
  BOOST_TEST(code_of(to_server.get(bytes, writable.descriptor(), 0).wait()) == errc::access_denied);
  BOOST_TEST((is_untouched(*memory) && matches(bytes, {})));
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(client.history() == "connected");
}

BOOST_DATA_TEST_CASE(what_is_queued_behind_a_failed_put_fails_and_what_comes_after_does_not,
                     transfer_sizes* boost::unit_test::data::make({false, true}), size, cancelled) {
  server->on_call(spare_id, [](request asked) { asked.reply({}); });
  const auto bytes = pattern({}, size);
  auto fetched = byte_vector(8);
  const auto stop = std::stop_source{};
  pause(server, to_client);
  if (cancelled && size < large_message_bytes) {
    stop.request_stop(); // Once it had arrived, it would still be applied.
  }
  auto behind = std::vector<started<void>>{};
  auto unaffected = std::vector<started<void>>{};
  auto failing = std::optional<started<void>>{};
  auto called = std::optional<started<parcel>>{};
  client.on_shard([&] {
    failing.emplace(to_server.put(bytes, remote, cancelled ? 0 : mib, {.stop = stop.get_token()}));
    behind.emplace_back(to_server.deliver(checked_id, bytes));
    behind.emplace_back(to_server.post(bytes));
    behind.emplace_back(to_server.atomic<std::uint32_t>(atomic_op::add, remote, 0, 1));
    behind.emplace_back(to_server.get(fetched, remote, 0, {.fence = true}));
    behind.emplace_back(to_server.put(bytes, remote, 0, {.fence = true}));
    called.emplace(to_server.call(spare_id, bytes));
    unaffected.emplace_back(to_server.put(bytes, remote, 500 * kib));
    unaffected.emplace_back(to_server.get(fetched, remote, 0));
  });
  if (cancelled) {
    stop.request_stop();
    BOOST_TEST(error_of(failing->wait()).cause() == errc::cancelled);
    await_arrival();
  }
  to_client.resume_delivery();
  BOOST_TEST(failing->code() != errc::none);
  for (const auto& each : behind) {
    BOOST_TEST(each.code() == errc::put_failed);
  }
  BOOST_TEST(called->code() == errc::put_failed);
  for (const auto& each : unaffected) {
    BOOST_TEST(each.code() == errc::none);
  }
  BOOST_TEST(!deliver(to_server, checked_id, bytes));
  BOOST_TEST(server.await_messages(1).messages == 1U);
  BOOST_TEST(is_untouched(at(0, size)));
}

BOOST_AUTO_TEST_CASE(a_message_finds_its_put_landed_and_never_written_again_though_links_break) {
  constexpr std::uint32_t rounds = 40;
  const auto right = occurrences{};
  // A block for each, since a put may overtake an earlier message.
  const auto target = must(server->allocate_region(rounds * 200 * kib, {rights::all}));
  server->on_message(spare_id, [all = target.bytes(), right](message arrived) {
    const auto name = label_of(arrived.bytes());
    const auto block = all.subspan(name.index * 200 * kib, 200 * kib);
    if (matches(block, name)) {
      right.add();
    }
    std::ranges::fill(block, untouched);
  });
  auto blocks = std::vector<byte_vector>(rounds);
  for (std::uint32_t index = 0; index < rounds; ++index) {
    blocks[index] = pattern({0, index}, 200 * kib);
    std::ignore = started{to_server.put(blocks[index], target.descriptor(), index * 200 * kib)};
    std::ignore = started{to_server.deliver(spare_id, pattern({0, index}))};
    if (index % 8 == 3) {
      to_server.drop_link();
      client.await(event_kind::resumed, index / 8 + 1);
    }
  }
  must(to_server.flush().wait());
  BOOST_TEST(right.count() == rounds);
  BOOST_TEST(is_untouched(target.bytes()));
}

BOOST_AUTO_TEST_CASE(a_fence_waits_for_a_get_and_so_does_a_flush) {
  auto before = byte_vector(mib);
  const auto word = pattern({7, 7});
  const auto reading = started{to_server.get(before, remote, 0)};
  std::ignore = started{to_server.put(word, remote, mib - 8, {.fence = true})};
  must(to_server.flush().wait());
  BOOST_TEST(reading.ready());
  BOOST_TEST((is_untouched(before) && matches(at(mib - 8, 8), {7, 7})));
}

BOOST_AUTO_TEST_CASE(gets_in_both_directions_on_the_smallest_window_do_not_deadlock) {
  const auto pair = region_pair{narrow_options()};
  const auto back = must(pair.client->register_region(*pair.memory, {rights::remote_read}));
  auto targets = std::vector<byte_vector>(200, byte_vector(70 * kib));
  auto reads = std::vector<started<void>>{};
  for (auto& target : targets) {
    const auto part = std::span{target}.first(reads.size() % 4 < 2 ? 60 * kib : 70 * kib);
    reads.emplace_back(reads.size() % 2 == 0 ? pair.to_server.get(part, pair.remote, 0)
                                             : pair.to_client.get(part, back.descriptor(), 0));
  }
  for (const auto& each : reads) {
    BOOST_TEST_REQUIRE(each.code() == errc::none);
  }
}

BOOST_AUTO_TEST_CASE(a_grant_is_one_peers_for_its_range_and_is_revoked_on_its_own) {
  const auto own = must(server->register_region(*memory));
  const auto first = must(own.grant(to_client, 100, 8, rights::remote_write));
  const auto second = must(own.grant(to_client, 200, 8, rights::remote_write));
  auto word = pattern({});
  const auto put = [&](const endpoint& by, const region_descriptor& named,
                       std::uint64_t offset = 0) {
    return code_of(by.put(word, named, offset).wait());
  };
  BOOST_TEST(put(to_server, own.descriptor()) == errc::access_denied);
  BOOST_TEST(put(client.connect(server_address), first.descriptor()) == errc::access_denied);
  BOOST_TEST(put(to_server, first.descriptor(), 1) == errc::out_of_bounds);
  BOOST_TEST(code_of(to_server.get(word, first.descriptor(), 0).wait()) == errc::access_denied);
  BOOST_TEST(is_untouched(*memory));
  BOOST_TEST(put(to_server, first.descriptor()) == errc::none);
  BOOST_TEST(matches(at(100, 8), {}));
  must(first.revoke().wait());
  BOOST_TEST(put(to_server, first.descriptor()) == errc::invalid_key);
  BOOST_TEST(put(to_server, second.descriptor()) == errc::none);
  must(own.revoke().wait());
  BOOST_TEST(put(to_server, second.descriptor()) == errc::invalid_key);
  BOOST_TEST(code_of(own.grant(to_client, 0, 1, rights::all)) == errc::closed);
  BOOST_TEST(code_of(whole.grant(to_server, 0, 1, rights::all)) == errc::invalid_argument);
  BOOST_TEST(code_of(whole.grant(to_client, mib, 1, rights::all)) == errc::out_of_bounds);
}

BOOST_FIXTURE_TEST_CASE(a_revocation_needs_no_help_from_a_stalled_peer_and_nothing_lands_after_it,
                        stalled_client) {
  const auto writing = started{peer.put(local, granted->descriptor(), 0)};
  turn_until([&] {
    auto begun = false;
    server.on_shard([&] { begun = big.bytes()[8] != std::byte{}; });
    return begun;
  });
  must(granted->revoke().wait());
  std::ranges::fill(big.bytes(), untouched);
  turn_until([&] { return writing.ready(); });
  BOOST_TEST(writing.code() == errc::invalid_key);
  BOOST_TEST(is_untouched(big.bytes()));
}

BOOST_FIXTURE_TEST_CASE(a_get_never_sees_what_is_written_after_its_region_was_revoked,
                        stalled_client) {
  const auto reading = started{peer.get(local, granted->descriptor(), 0)};
  turn_until([&] { return local[8] == std::byte{}; });
  must(big.revoke().wait());
  std::ranges::fill(big.bytes(), untouched);
  turn_until([&] { return reading.ready(); });
  BOOST_TEST(reading.code() == errc::invalid_key);
  BOOST_TEST(std::ranges::search_n(local, 16, untouched).empty());
}

BOOST_FIXTURE_TEST_CASE(a_get_that_is_cancelled_halfway_leaves_its_buffer_alone, stalled_client) {
  const auto stop = std::stop_source{};
  const auto reading =
      started{peer.get(local, granted->descriptor(), 0, {.stop = stop.get_token()})};
  turn_until([&] { return local[8] == std::byte{}; });
  stop.request_stop();
  turn_until([&] { return reading.ready(); });
  BOOST_TEST(reading.code() == errc::outcome_unknown);
  std::ranges::fill(local, untouched);
  const auto later = started{peer.deliver(checked_id, pattern({}), {.fence = true})};
  turn_until([&] { return later.ready(); });
  BOOST_TEST((later.code() == errc::none && is_untouched(local)));
}

BOOST_AUTO_TEST_CASE(a_descriptor_from_before_a_restart_is_refused) {
  server.stop();
  client.await(event_kind::reset);
  const auto reborn = node{};
  const auto same = must(reborn->register_region(*memory, {rights::all}));
  std::ignore = reborn.listen(server_address);
  to_server.acknowledge_reset();
  BOOST_TEST(code_of(to_server.put(pattern({}), remote, 0).wait()) == errc::invalid_key);
  BOOST_TEST(code_of(to_server.put(pattern({}), same.descriptor(), 0).wait()) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_revocation_completes_on_the_shard_that_started_it) {
  auto options = test_options();
  options.shards = 3;
  const auto owner = node{options};
  const auto lent = must(owner->register_region(*memory));
  const auto finisher = watched<std::thread::id>{};
  auto starter = std::thread::id{};
  const auto revoke = [&] {
    starter = std::this_thread::get_id();
    must(lent.revoke().then(
        [finisher](const result<>& /*done*/) { finisher.set(std::this_thread::get_id()); }));
  };
  owner.on_shard(revoke, 1);
  BOOST_TEST(finisher.until([](auto id) { return id != std::thread::id{}; }) == starter);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
