#include <algorithm>

#include <boost/test/unit_test.hpp>

#include "stress/process.hpp"
#include "support/footprint.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr auto marker = std::byte{0x5a};

/// No time-out but the closing one can end anything within a test's patience.
runtime_options with_only_a_close_timeout(duration limit = 50ms) {
  auto options = narrow_options();
  options.link_timeout = 1h;
  options.session_timeout = 3h;
  options.handshake_timeout = 1h;
  options.close_timeout = limit;
  return options;
}

/// Destroys a runtime that has a message pending, and gives what became of the message.
error destroy_with_work_pending(node& doomed, const endpoint& peer) {
  const auto pending = outcome{};
  must(peer.send(checked_id, pattern({}), pending));
  doomed.on_shard([] {});

  const auto start = std::chrono::steady_clock::now();
  doomed.stop();
  BOOST_TEST((std::chrono::steady_clock::now() - start < patience()));
  BOOST_TEST_REQUIRE(pending.ready());
  BOOST_TEST(peer.info().status == endpoint_status::closed);
  BOOST_TEST(doomed.events().back().kind == event_kind::closed);
  return pending.wait();
}

bool is_all_marker(const byte_vector& bytes) {
  return bytes == byte_vector(bytes.size(), marker);
}

} // namespace

BOOST_AUTO_TEST_SUITE(closing)

BOOST_AUTO_TEST_CASE(a_runtime_whose_peer_is_dead_ends_by_its_deadline) {
  auto doomed = node{with_only_a_close_timeout()};
  auto process = peer_process{whereabouts::remote};
  const auto peer = doomed.connect(process.address());
  process.kill();
  doomed.await(event_kind::degraded);
  BOOST_TEST(destroy_with_work_pending(doomed, peer).code() == errc::not_sent);
}

BOOST_AUTO_TEST_CASE(a_runtime_whose_peer_is_frozen_ends_by_its_deadline) {
  auto doomed = node{with_only_a_close_timeout()};
  auto process = peer_process{};
  const auto peer = doomed.connect(process.address());
  process.freeze();
  BOOST_TEST(destroy_with_work_pending(doomed, peer).code() == errc::outcome_unknown);

  process.thaw();
  process.stop();
}

BOOST_AUTO_TEST_CASE(a_runtime_in_the_middle_of_a_handshake_ends_by_its_deadline) {
  auto doomed = node{with_only_a_close_timeout()};
  auto process = peer_process{};
  const auto where = process.address();
  process.freeze(); // Its kernel still accepts the connection.
  const auto peer = must(doomed->connect(where));
  const auto unanswered = outcome{};
  must(peer.send(spare_id, {}, unanswered, {.timeout = stretched(50ms)}));
  BOOST_TEST(unanswered.wait().code() == errc::not_sent);
  BOOST_TEST(peer.info().status == endpoint_status::connecting);
  BOOST_TEST(peer.info().last_error.code() == errc::none);
  BOOST_TEST(destroy_with_work_pending(doomed, peer).code() == errc::not_sent);

  process.thaw();
  process.stop();
}

BOOST_AUTO_TEST_CASE(a_runtime_destroyed_from_its_own_handler_ends_after_the_handler) {
  auto process = peer_process{};
  auto options = test_options();
  options.shards = 2;
  const auto owner = watched<std::optional<runtime>>{};
  const auto returned = occurrences{};
  const auto [peer, first_shard] = owner.with([&](std::optional<runtime>& held) {
    const auto& doomed = held.emplace(must(runtime::start(options)));
    doomed.on_message(checked_id, [owner, returned](message) {
      owner.with([](auto& inner) { return std::exchange(inner, std::nullopt); }).reset();
      returned.add();
    });
    return std::pair{must(doomed.connect(process.address(), {.shard = 1})), doomed.shard()};
  });
  await_link(peer);
  order_stream(peer, {.count = 1});

  returned.reach(1);
  eventually([&gone = first_shard] { return code_of(gone.post([] {})) == errc::closed; });
  BOOST_TEST(peer.info().status == endpoint_status::closed);
  process.stop();
}

BOOST_AUTO_TEST_CASE(a_thousand_starts_and_stops_with_timers_and_handles_leave_nothing_behind) {
  const auto rounds = scaled(1000);
  auto random = seeded_random();
  auto process = peer_process{};
  const auto where = process.address();
  const auto nowhere = vacant_address();
  const auto before = footprint::now();

  auto held = std::vector<endpoint>{};
  for (auto round = std::size_t{0}; round < rounds; ++round) {
    auto brief = node{with_only_a_close_timeout(pick(random, 0, 1000) * 1us)};
    const auto timed = std::vector<outcome>(2);
    const auto peers = std::vector{must(brief->connect(where)), must(brief->connect(nowhere))};
    order(peers[0], orders::pause);
    must(peers[0].send(spare_id, {}, timed[0], {.timeout = 1h}));
    must(peers[1].send(spare_id, {}, timed[1], {.timeout = pick(random, 0, 3000) * 1us}));
    if (round % 4 == 0) {
      await_link(peers[0]);
    } else {
      dawdle(pick(random, 0, 1000) * 1us);
    }
    brief.stop();
    BOOST_TEST_REQUIRE(std::ranges::all_of(timed, &outcome::ready));
    held.insert(held.end(), peers.begin(), peers.end());
  }

  for (const auto& peer : held) {
    BOOST_TEST_REQUIRE(peer.info().status == endpoint_status::closed);
    BOOST_TEST_REQUIRE(code_of(peer.send(spare_id, {})) == errc::closed);
  }
  held.clear();
  before.await_return();
  process.kill();
}

BOOST_AUTO_TEST_CASE(a_buffer_reused_after_a_time_out_is_neither_read_nor_written) {
  const auto client = node{with_only_a_close_timeout()};
  auto process = peer_process{};
  const auto peer = client.connect(process.address());
  auto source = pattern({9, 0}, 4 * mib);
  process.freeze();
  const auto expired = outcome{};
  must(peer.send(checked_id, source, expired, {.timeout = stretched(100ms)}));
  BOOST_TEST(expired.wait().code() == errc::outcome_unknown);
  BOOST_TEST(expired.wait().cause() == errc::timed_out);
  std::ranges::fill(source, marker);

  // Had the peer been given the changed bytes, it would report a damaged message.
  process.thaw();
  must(peer.send(checked_id, pattern({}, 100 * kib)));
  BOOST_TEST(peer_confirms(peer, 1));
  BOOST_TEST(is_all_marker(source));
  process.stop();
}

BOOST_AUTO_TEST_CASE(data_that_arrives_late_does_not_touch_a_buffer_that_weft_gave_back) {
  constexpr auto size = 16 * mib;
  auto target = byte_vector(size);
  const auto first_word = pattern({5, 0});
  auto options = with_only_a_close_timeout();
  options.threads = threading::host_turned; // So that the test can look between turns.
  const auto client = node{options};
  const auto turn_until = [&](const std::function<bool()>& done) {
    eventually([&] { return client->shard().poll(), done(); });
  };
  const auto handled = occurrences{};
  const auto given_back = occurrences{};
  const auto mark = [&target, given_back](void*) {
    std::ranges::fill(target, marker);
    given_back.add();
  };
  client->on_message(
      checked_id, [handled](message) { handled.add(); },
      [&](const endpoint&, std::size_t) {
        return receive_buffer{target, {&target, mark}};
      });
  auto process = peer_process{};
  const auto peer = must(client->connect(process.address()));
  order_stream(peer, {{5, 0}, 1, {size}});
  turn_until([&] { return std::ranges::equal(std::span{target}.first(8), first_word); });
  BOOST_TEST(peer.info().link == transport_under_test());

  peer.close(0s);
  process.freeze();
  turn_until([&] { return given_back.count() == 1; });
  process.thaw();

  // By the time it answers on a new session, the peer has done all that it will with the old one.
  const auto answered = outcome{};
  const auto again = must(client->connect(process.address()));
  const auto large = pattern({}, mib);
  must(again.send(checked_id, large, answered));
  turn_until([&] { return answered.ready(); });
  BOOST_TEST(answered.wait().code() == errc::none);
  BOOST_TEST(handled.count() == 0U);
  BOOST_TEST(is_all_marker(target));
}

BOOST_AUTO_TEST_SUITE_END()
