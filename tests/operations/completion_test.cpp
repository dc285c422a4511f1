#include <future>

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

std::vector<full_entry> read_all(const completion_queue& queue, std::size_t count) {
  auto all = std::vector<full_entry>(count);
  for (std::size_t got = 0; got < count;) {
    must(queue.wait(patience()));
    got += must(queue.read(std::span{all}.subspan(got)));
  }
  return all;
}

struct bound_pair : region_pair {
  completion_queue queue = must(client->open_completion_queue({.capacity = 4}));
  completion_counter counter = must(client->open_counter());
  byte_vector word = pattern({});
};

BOOST_FIXTURE_TEST_SUITE(completions, bound_pair)

BOOST_AUTO_TEST_CASE(a_failure_has_an_entry_even_for_an_inject_or_a_suppressed_operation) {
  must(to_server.bind({.transmit = {queue, counter, true}}));
  must(to_server.put(word, remote, 0, {.context = 1, .report = true}).submit());
  must(to_server.put(word, remote, mib, {.inject = true, .context = 2}).submit());
  BOOST_TEST(code_of(counter.wait(99, patience())) == errc::error_pending);
  must(to_server.get(word, remote, mib, {.context = 3, .report = false}).submit());
  must(to_server.flush().wait());

  auto entries = std::array<context_entry, 4>{};
  for (const auto context : {2U, 3U}) {
    BOOST_TEST(code_of(queue.read<context_entry>(entries)) == errc::error_pending);
    const auto failed = queue.read_error().value();
    BOOST_TEST(failed.context == context);
    BOOST_TEST(failed.failure.code() == errc::out_of_bounds);
  }
  BOOST_TEST(!queue.read_error());
  BOOST_TEST(must(queue.read<context_entry>(entries)) == 1U);
  BOOST_TEST(counter.read().successes == 1U);
  BOOST_TEST(counter.read().errors == 2U);
  BOOST_TEST(to_server.credits().transmit == 1024U);
  BOOST_TEST(client.count(event_kind::send_failed) == 0U);
}

BOOST_AUTO_TEST_CASE(a_receive_that_is_too_small_is_an_error_with_the_length_that_did_not_fit) {
  must(client->bind({.receive = {queue}}));
  for (const auto size : {std::size_t{100}, 100 * kib}) {
    auto small = byte_vector(60);
    must(client->receive(small, {.context = size}).submit());
    BOOST_TEST(code_of(to_client.post(pattern({}, size)).wait()) == errc::truncated);
    const auto failed = queue.read_error().value();
    BOOST_TEST(failed.failure.code() == errc::truncated);
    BOOST_TEST(failed.overflow == size - 60);
    BOOST_TEST((failed.source == to_server));
    BOOST_TEST(matches(std::span{small}.first(failed.length), {}));
  }
  BOOST_TEST(client->credits().receive == 1024U);
}

BOOST_AUTO_TEST_CASE(a_shared_queue_refuses_before_it_overruns_and_a_read_wakes_the_sender) {
  must(client->bind({.transmit = {queue}}));
  const auto peers = std::array{client.connect(server_address), client.connect(server_address)};
  for (std::uint64_t index = 0; index < 4; ++index) {
    must(peers.at(index % 2).put(word, remote, 0, {.context = index}).wait());
  }
  BOOST_TEST(code_of(peers[0].send(checked_id, word)) == errc::would_block);
  BOOST_TEST(peers[0].credits().transmit == 1024U);
  const auto room = outcome{};
  must(peers[0].when_writable(room));
  client.on_shard([] {});
  client.on_shard([] {});
  BOOST_TEST(!room.ready());
  BOOST_TEST(read_all(queue, 4).back().context == 3U);
  room.must_succeed();
}

BOOST_AUTO_TEST_CASE(credits_run_out_and_come_back_once_each) {
  must(to_server.bind({.transmit = {.queue = queue, .counter = counter, .credits = 2}}));
  pause(server, to_client);
  must(to_server.send(checked_id, word));
  must(to_server.put(word, remote, 0).submit());
  BOOST_TEST(code_of(to_server.get(word, remote, 0).submit()) == errc::would_block);
  BOOST_TEST(to_server.credits().transmit == 0U);
  auto patient =
      std::async(std::launch::async, [&] { return to_server.put(word, remote, 8).wait(); });
  to_client.resume_delivery();
  must(patient.get());
  BOOST_TEST(to_server.credits().transmit == 2U);
  BOOST_TEST(counter.read().successes == 3U);
}

BOOST_AUTO_TEST_CASE(a_peers_put_with_data_waits_for_a_place_in_the_queue) {
  const auto narrow = must(server->open_completion_queue({.capacity = 1}));
  must(to_client.bind({.receive = {narrow}}));
  const auto large = pattern({}, 200 * kib);
  const auto first = started{to_server.put(word, remote, 0, {.data = 1})};
  const auto second = started{to_server.put(large, remote, 8, {.data = 2})};
  const auto third = started{to_server.put(word, remote, 0, {.data = 3})};
  BOOST_TEST(first.code() == errc::none);
  await_arrival();
  BOOST_TEST(!second.ready());
  for (const auto number : {1U, 2U, 3U}) {
    BOOST_TEST(read_all(narrow, 1).front().data == number);
  }
  BOOST_TEST(third.code() == errc::none);
  BOOST_TEST(to_client.credits().receive == 1024U);
}

BOOST_AUTO_TEST_CASE(a_calls_entry_has_its_reply) {
  server->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  must(to_server.bind({.transmit = {queue}}));
  must(to_server.call(spare_id, pattern({3, 4}, 500)).submit());
  const auto entry = read_all(queue, 1).front();
  BOOST_TEST(entry.flags == entry_flag::call);
  BOOST_TEST((entry.reply->bytes().size() == 500 && matches(entry.reply->bytes(), {3, 4})));
}

BOOST_AUTO_TEST_CASE(a_wait_ends_at_its_time_out_when_it_is_woken_and_with_the_runtime) {
  const auto set = must(client->open_wait_set());
  const auto waits = std::array<std::function<errc(duration)>, 3>{
      [&](duration limit) { return code_of(queue.wait(limit)); },
      [&](duration limit) { return code_of(counter.wait(1, limit)); },
      [&](duration limit) { return code_of(set.wait(limit)); }};
  const auto all_end_with = [&](errc code, const std::function<void()>& cause) {
    auto waiters = std::vector<std::future<errc>>{};
    for (const auto& wait : waits) {
      waiters.push_back(std::async(std::launch::async, wait, patience()));
    }
    cause();
    for (auto& waiter : waiters) {
      BOOST_TEST(waiter.get() == code);
    }
  };
  for (const auto& wait : waits) {
    BOOST_TEST(wait(1ms) == errc::timed_out);
    auto on_shard = errc::none;
    client.on_shard([&] { on_shard = wait(1h); });
    BOOST_TEST(on_shard == errc::would_deadlock);
  }
  all_end_with(errc::cancelled, [&] { queue.wake(), counter.wake(), set.wake(); });
  const auto polled = must(client->open_completion_queue({.wait = wait_object::none}));
  BOOST_TEST(code_of(polled.wait(1ms)) == errc::invalid_argument);
  all_end_with(errc::closed, [&] { client.stop(); });
}

BOOST_AUTO_TEST_CASE(a_wait_set_names_the_members_that_have_news) {
  const auto set = must(client->open_wait_set());
  const auto idle = must(client->open_completion_queue());
  BOOST_TEST(set.add(idle) == 0U);
  BOOST_TEST(set.add(queue) == 1U);
  BOOST_TEST(set.add(counter) == 2U);
  must(to_server.bind({.transmit = {queue, counter, true}}));
  must(to_server.put(word, remote, 0).submit());
  BOOST_TEST(must(set.wait(patience())) == std::vector<std::size_t>{2});
  BOOST_TEST(counter.read().successes == 1U);
  BOOST_TEST(code_of(set.wait(0s)) == errc::timed_out);
  must(to_server.put(word, remote, 0, {.report = true}).wait());
  BOOST_TEST(must(set.wait(patience())) == (std::vector<std::size_t>{1, 2}));
}

BOOST_AUTO_TEST_CASE(no_entry_is_lost_or_repeated_when_the_queues_actor_is_killed) {
  must(to_server.bind({.transmit = {queue}}));
  const auto seen = watched<std::vector<std::uint64_t>>{};
  queue.subscribe([seen](const batch<full_entry>& entries) {
    for (const auto& entry : entries.items()) {
      seen.with([&](auto& all) { all.push_back(entry.context); });
    }
  });
  auto sent = std::vector<std::uint64_t>{};
  for (std::uint64_t index = 0; index < 60; ++index) {
    // Without the fence, a put that a card carries out may complete before an earlier one.
    const auto options = operation_options{.fence = true, .context = index};
    retry(to_server, [&] { return to_server.put(word, remote, 0, options).submit(); });
    sent.push_back(index);
    if (index % 15 == 3) {
      kill_actor(*client, "queues/completions");
    }
  }
  BOOST_TEST(seen.until([](const auto& all) { return all.size() >= 60; }) == sent,
             boost::test_tools::per_element());
  eventually([&] { return client.actor_restarts() == 4; });
}

BOOST_AUTO_TEST_CASE(what_was_pending_when_the_runtime_went_can_still_be_read) {
  must(client->bind({.receive = {queue}}));
  must(client->receive(word, {.context = 9}).submit());
  client.stop();
  BOOST_TEST(queue.read_error().value().failure.code() == errc::closed);
}

BOOST_AUTO_TEST_CASE(wrong_options_are_refused) {
  BOOST_TEST(code_of(client->open_completion_queue({.capacity = 0})) == errc::invalid_argument);
  BOOST_TEST(code_of(client->open_completion_queue({.shard = 1})) == errc::invalid_argument);
  BOOST_TEST(code_of(client->open_counter(wait_object{9})) == errc::invalid_argument);
  BOOST_TEST(code_of(to_server.bind({.transmit = {.credits = 0}})) == errc::invalid_argument);
  BOOST_TEST(code_of(to_server.post(*memory, {.inject = true}).submit()) ==
             errc::message_too_large);
  BOOST_TEST(code_of(to_server.get(word, remote, 0, {.data = 1}).submit()) ==
             errc::invalid_argument);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
