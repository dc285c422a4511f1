#include <unistd.h>

#include <deque>
#include <fstream>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

std::size_t resident_bytes() {
  auto statm = std::ifstream{"/proc/self/statm"};
  auto mapped_pages = std::size_t{0};
  auto resident_pages = std::size_t{0};
  if (!(statm >> mapped_pages >> resident_pages)) {
    fail("cannot read /proc/self/statm");
  }
  return resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

/// Offers `count` messages, each numbered as the next one due, and gives how many were accepted.
std::uint32_t offer(const endpoint& peer, std::uint32_t stream, std::size_t count,
                    std::span<std::byte> scratch) {
  auto accepted = std::uint32_t{0};
  for (auto offered = std::size_t{0}; offered < count; ++offered) {
    fill(scratch, {stream, accepted});
    const auto sent = peer.send(checked_id, scratch);
    if (code_of(sent) != errc::would_block) {
      must(sent);
      ++accepted;
    }
  }
  return accepted;
}

} // namespace

BOOST_AUTO_TEST_SUITE(flow_control)

BOOST_AUTO_TEST_CASE(ten_million_messages_that_nobody_consumes_stay_in_budget_and_none_is_lost) {
  constexpr auto sender_count = std::uint32_t{4};
  constexpr auto size = std::size_t{32};
  const auto each = scaled(10'000'000) / sender_count;
  const auto receiver = node{narrow_options()};
  receiver->on_accept([](const endpoint& peer) {
    peer.pause_delivery();
    return true;
  });
  const auto where = receiver.listen();
  auto senders = std::deque<node>{};
  auto peers = std::vector<endpoint>{};
  for (auto index = std::uint32_t{0}; index < sender_count; ++index) {
    peers.push_back(senders.emplace_back(narrow_options()).connect(where));
  }

  const auto resident_before = resident_bytes();
  auto scratch = byte_vector(size);
  auto accepted = std::vector<std::uint32_t>{};
  for (auto index = std::uint32_t{0}; index < sender_count; ++index) {
    accepted.push_back(offer(peers[index], index, each, scratch));
    // A window at the sender, one at the receiver, and the queue from this thread to the shard.
    BOOST_TEST(accepted.back() * size <= 3 * smallest_window);
    BOOST_TEST(senders[index].metric("weft_back_pressure_total") > 0U);
  }
  // All that was offered would take ten times this.
  BOOST_TEST(resident_bytes() < resident_before + 32 * mib);
  BOOST_TEST(receiver.received().get().messages == 0U);

  auto streams = std::vector<outcome>{};
  for (auto index = std::uint32_t{0}; index < sender_count; ++index) {
    receiver.await(event_kind::connected, index + 1).endpoint.resume_delivery();
    streams.push_back(
        start_stream(peers[index], {{index, accepted[index]}, each - accepted[index], {size}}));
  }
  for (const auto& stream : streams) {
    stream.must_succeed();
  }
  BOOST_TEST(receiver.await_messages(each * sender_count).messages == each * sender_count);
}

BOOST_AUTO_TEST_CASE(one_stopped_receiver_of_three_does_not_hold_up_the_others) {
  const auto plan = stream_plan{.count = 600, .sizes = {64, 4 * kib, 100 * kib}};
  const auto sender = node{narrow_options()};
  const auto receivers = std::deque<node>(3);
  auto peers = std::vector<endpoint>{};
  for (const auto& receiver : receivers) {
    peers.push_back(sender.connect(receiver.listen()));
  }
  const auto stopped = receivers[0].await(event_kind::connected).endpoint;
  pause(receivers[0], stopped);
  const auto held_up = start_stream(peers[0], plan);
  eventually([&] { return sender.metric("weft_back_pressure_total") > 0; });

  const auto second = start_stream(peers[1], plan);
  const auto third = start_stream(peers[2], plan);
  second.must_succeed();
  third.must_succeed();
  BOOST_TEST(receivers[1].await_messages(plan.count).messages == plan.count);
  BOOST_TEST(receivers[2].await_messages(plan.count).messages == plan.count);
  BOOST_TEST(receivers[0].received().get().messages == 0U);
  BOOST_TEST(!held_up.ready());

  stopped.resume_delivery();
  held_up.must_succeed();
  BOOST_TEST(receivers[0].await_messages(plan.count).messages == plan.count);
}

BOOST_AUTO_TEST_CASE(a_full_receive_queue_does_not_hold_up_replies) {
  const auto pair = connected_pair{narrow_options()};
  pause(pair.client, pair.to_server);
  auto waiting = fill_window(pair.to_client, {}, kib);
  waiting += fill_window(pair.to_client, {0, waiting}, sizeof(label));

  // More rejections than a window could hold, so their own credit has to come back too.
  const auto rejected = occurrences{};
  const auto note = [rejected](const result<>& ending) {
    if (code_of(ending) == errc::no_handler) {
      rejected.add();
    }
  };
  constexpr auto count = smallest_window / sizeof(label);
  pair.server->on_event([](const endpoint_event&) {});
  for (auto sent = std::size_t{0}; sent < count; ++sent) {
    retry(pair.to_server, [&] { return pair.to_server.send(spare_id, {}, note); });
  }
  flush(pair.to_server);
  BOOST_TEST(rejected.count() == count);
  BOOST_TEST(deliver(pair.to_server, checked_id, pattern({}, mib)).code() == errc::none);
  BOOST_TEST(pair.client.received().get().messages == 0U);

  pair.to_server.resume_delivery();
  BOOST_TEST(pair.client.await_messages(waiting).messages == waiting);
}

BOOST_AUTO_TEST_CASE(both_directions_saturated_on_the_smallest_window_do_not_deadlock) {
  const auto pair = connected_pair{narrow_options()};
  const auto plan = stream_plan{
      .count = 600, .sizes = {8, large_message_bytes - 1, 1000, 30 * kib, 200 * kib, 24}};
  const auto there = start_stream(pair.to_server, plan);
  const auto back = start_stream(pair.to_client, plan);
  there.must_succeed();
  back.must_succeed();

  for (const auto* side : {&pair.server, &pair.client}) {
    BOOST_TEST(side->await_messages(plan.count).messages == plan.count);
    BOOST_TEST(side->metric("weft_back_pressure_total") > 0U);
    BOOST_TEST(side->history() == "connected");
  }
}

BOOST_AUTO_TEST_CASE(heartbeats_get_through_when_both_windows_are_full) {
  auto options = narrow_options();
  options.link_timeout = stretched(300ms);
  const auto pair = connected_pair{options};
  pause(pair.server, pair.to_client);
  pause(pair.client, pair.to_server);
  const auto there = fill_window(pair.to_server, {}, sizeof(label));
  const auto back = fill_window(pair.to_client, {}, sizeof(label));

  const auto stuck = outcome{};
  must(pair.to_server.flush({.timeout = 3 * options.link_timeout}).then(stuck));
  BOOST_TEST(stuck.wait().code() != errc::none);
  BOOST_TEST(pair.client.history() == "connected");
  BOOST_TEST(pair.server.history() == "connected");

  pair.to_client.resume_delivery();
  pair.to_server.resume_delivery();
  BOOST_TEST(pair.server.await_messages(there).messages == there);
  BOOST_TEST(pair.client.await_messages(back).messages == back);
}

BOOST_FIXTURE_TEST_CASE(a_pause_from_the_handler_takes_effect_before_the_next_message,
                        connected_pair) {
  const auto handled = occurrences{};
  server->on_message(spare_id, [handled](message arrived) {
    arrived.endpoint().pause_delivery();
    handled.add();
  });
  client.on_shard([&] {
    for (const auto size : {kib, kib, 100 * kib, 100 * kib, kib}) {
      must(to_server.send(spare_id, pattern({}, size)));
    }
  });
  for (auto expected = std::uint32_t{1}; expected <= 5; ++expected) {
    handled.reach(expected);
    BOOST_TEST(!deliver(to_client, checked_id, pattern({0, expected - 1})));
    BOOST_TEST(handled.count() == expected);
    to_client.resume_delivery();
  }
}

BOOST_AUTO_TEST_SUITE_END()
