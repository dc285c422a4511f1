// Which thread turns a shard in each mode, and where handlers and callbacks then run.

#include <atomic>
#include <future>
#include <map>
#include <set>
#include <thread>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "api/threaded_pair.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// Counts with no lock, as handlers of one shard may. TSan reports it if two can overlap.
struct serial_count {
  void add() {
    overlapped = overlapped || inside.exchange(true, std::memory_order_relaxed);
    published = ++plain;
    inside.store(false, std::memory_order_relaxed);
  }

  std::size_t plain = 0;
  std::atomic<bool> inside{false};
  std::atomic<bool> overlapped{false};
  std::atomic<std::size_t> published{0};
};

/// Takes a turn in each of the ways that a host can, by rotation.
void take_turn(const shard& turned, std::size_t round) {
  switch (round % 8) {
    case 0: turned.wait(50us); break;
    case 1: std::ignore = turned.arm(); break;
    default: turned.poll(); break;
  }
}

BOOST_AUTO_TEST_SUITE(threads)

BOOST_DATA_TEST_CASE(a_pool_may_turn_one_shard_and_send_with_no_lock_of_its_own,
                     boost::unit_test::data::make({false, true}), host_first) {
  constexpr std::uint32_t pool_size = 4;
  const auto each = static_cast<std::uint32_t>(scaled(4000));
  const auto total = std::size_t{pool_size} * each;
  auto callbacks = serial_count{};
  const auto pair = threaded_pair{host_first ? threading::host_first : threading::host_turned};
  const auto turned = pair.client->shard();
  const auto work = [&](std::uint32_t stream) {
    auto round = std::size_t{0};
    for (std::uint32_t index = 0; index < each; ++index) {
      if (stream == 0 && index == each / 2) {
        pair.to_server.drop_link();
      }
      eventually([&] {
        take_turn(turned, ++round);
        const auto sent = pair.to_server.send_packed(
            checked_id, index % 500 == 0 ? 70 * kib : 24,
            [=](std::span<std::byte> bytes) {
              fill(bytes, {stream, index});
            },
            [&](const result<>& /*ending*/) { callbacks.add(); });
        return code_of(sent) != errc::would_block && (must(sent), true);
      });
    }
    eventually([&] { return take_turn(turned, ++round), callbacks.published == total; });
  };
  auto pool = std::vector<std::future<void>>{};
  for (std::uint32_t stream = 0; stream < pool_size; ++stream) {
    pool.push_back(std::async(std::launch::async, work, stream));
  }
  std::ranges::for_each(pool, [](auto& worker) { worker.get(); });
  BOOST_TEST(pair.server.await_messages(total).messages == total);
  BOOST_TEST(!callbacks.overlapped);
  pair.turn_until([&] { return pair.client.count(event_kind::resumed) == 1; });
}

BOOST_AUTO_TEST_CASE(while_one_thread_has_the_shard_anothers_poll_and_arm_say_false) {
  const auto pair = threaded_pair{threading::host_turned};
  const auto turned = pair.client->shard();
  auto got_in = std::optional<bool>{};
  must(turned.post([&] {
    must(turned.post([] {}));
    got_in = std::async(std::launch::async, [&] { return turned.poll() || turned.arm(); }).get();
  }));
  pair.turn_until([&] { return got_in.has_value(); });
  BOOST_TEST(!*got_in);
}

BOOST_AUTO_TEST_CASE(host_first_takes_over_while_the_host_is_away_and_steps_aside_again) {
  const auto pair = threaded_pair{threading::host_first};
  const auto host = std::this_thread::get_id();
  const auto handled_on = watched<std::optional<std::thread::id>>{};
  pair.client->on_message(
      spare_id, [handled_on](message /*asking*/) { handled_on.set(std::this_thread::get_id()); });
  for (auto round = 0; round < 20; ++round) {
    BOOST_TEST_REQUIRE(!deliver(pair.to_client, spare_id, {}));
    BOOST_TEST_REQUIRE((handled_on.get().value() != host));
    // On a busy machine the host can lose its core, and with it the shard, in any one try.
    eventually([&] {
      handled_on.set({});
      pair.client->shard().poll();
      must(pair.to_client.send(spare_id, {}));
      eventually([&] {
        round % 2 == 0 ? pair.client->shard().poll() : pair.client->shard().wait(10ms);
        return handled_on.get().has_value();
      });
      return handled_on.get() == host;
    });
  }
  BOOST_TEST(pair.client.history() == "connected");
}

BOOST_AUTO_TEST_CASE(host_first_finishes_what_the_host_started_before_it_left) {
  const auto pair = threaded_pair{threading::host_first};
  const auto bytes = pattern({}, 2 * mib);
  const auto done = outcome{};
  pair.client->shard().poll();
  must(pair.to_server.send(checked_id, bytes, done));
  pair.to_server.drop_link();
  done.must_succeed();
  pair.client.await(event_kind::resumed);
}

BOOST_AUTO_TEST_CASE(a_flush_sends_a_batch_that_would_wait_for_the_next_turn) {
  const auto pair = threaded_pair{threading::host_turned};
  const auto shard = pair.client->shard();
  for (std::uint32_t index = 0; index < 3; ++index) {
    shard.poll();
    for (std::uint32_t each = 0; each < 4; ++each) {
      must(pair.to_server.send(checked_id, pattern({0, 4 * index + each})));
    }
    shard.flush();
    BOOST_TEST(pair.server.await_messages(4 * index + 4).messages == 4 * index + 4);
  }
}

BOOST_AUTO_TEST_CASE(host_first_lets_the_shards_thread_block_and_host_turned_does_not) {
  for (const auto mode : {threading::host_first, threading::host_turned}) {
    const auto pair = threaded_pair{mode};
    pair.client->shard().poll();
    BOOST_TEST(code_of(pair.to_server.deliver(checked_id, pattern({})).wait()) ==
               (mode == threading::host_first ? errc::none : errc::would_deadlock));
  }
}

BOOST_AUTO_TEST_CASE(with_own_threads_a_blocked_caller_runs_nothing_of_the_hosts) {
  constexpr std::size_t rounds = 40;
  const auto pair = threaded_pair{threading::own_threads};
  const auto ran_on = watched<std::map<std::string, std::multiset<std::thread::id>>>{};
  const auto note = [ran_on](const char* kind) {
    return [=](const auto&... /*anything*/) {
      ran_on.with([&](auto& all) { all[kind].insert(std::this_thread::get_id()); });
    };
  };
  pair.client->on_message(spare_id, note("message"));
  pair.client->on_call(spare_id, [noted = note("call")](request asked) {
    noted();
    asked.reply({});
  });
  pair.client->on_event(note("event"));
  // Asked to, the server gives the client's host some work just ahead of the reply.
  pair.server->on_call(spare_id, [turned = pair.client->shard(), note](request asked) {
    switch (label_of(asked.bytes()).index) {
      case 1: must(asked.endpoint().send(spare_id, {})); break;
      case 2: must(asked.endpoint().call(spare_id, {}).then([](const auto& /*reply*/) {})); break;
      case 3: must(asked.endpoint().post({}).submit()); break;
      case 4: must(asked.endpoint().send(message_id{99}, {})); break;
      case 5: must(turned.post(note("task"))); break;
      default: break;
    }
    asked.reply({});
  });
  const auto call = [&](std::uint32_t wish) {
    return pair.to_server.call(spare_id, pattern({0, wish}), {.timeout = patience()});
  };
  for (std::size_t round = 0; round < rounds; ++round) {
    must(pair.client->receive({}).then(note("receipt")));
    for (std::uint32_t wish = 1; wish <= 6; ++wish) {
      // weft's thread lends the shard only once the host has had no work for a while.
      for (const auto until = std::chrono::steady_clock::now() + 3 * runtime_options{}.spin;
           std::chrono::steady_clock::now() < until;) {
        must(call(0).wait());
      }
      if (wish == 6) {
        must(call(0).then(note("reply")));
      }
      must(call(wish).wait());
    }
  }
  flush(pair.to_client);
  auto own_thread = std::thread::id{};
  pair.client.on_shard([&] { own_thread = std::this_thread::get_id(); });
  auto all = ran_on.get();
  for (const auto* kind : {"message", "call", "receipt", "event", "task", "reply"}) {
    BOOST_TEST_CONTEXT(kind) {
      BOOST_TEST(all[kind].size() == rounds);
      BOOST_TEST(all[kind].count(own_thread) == rounds);
    }
  }
}

BOOST_AUTO_TEST_CASE(several_blocked_callers_each_get_their_own_reply) {
  for (const auto mode : {threading::own_threads, threading::host_first}) {
    const auto pair = threaded_pair{mode};
    pair.server->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
    const auto calls = scaled(500);
    const auto work = [&](std::uint32_t stream) {
      auto right = std::size_t{0};
      for (std::uint32_t index = 0; index < calls; ++index) {
        const auto asking =
            pair.to_server.call(spare_id, pattern({stream, index}), {.timeout = patience()});
        right += matches(must(asking.wait()).bytes(), {stream, index}) ? 1U : 0U;
      }
      return right;
    };
    auto second = std::async(std::launch::async, work, 1);
    auto third = std::async(std::launch::async, work, 2);
    const auto first = work(0);
    BOOST_TEST(first + second.get() + third.get() == 3 * calls);
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
