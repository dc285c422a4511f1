// With the standalone Asio if that is installed. The manual's example compiles Boost's.

#include <weft/asio.hpp>

#ifdef WEFT_STANDALONE_ASIO
#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
#else
#include <boost/asio.hpp>
#endif

#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

namespace net = asio_library;
using asio_strand = net::strand<net::thread_pool::executor_type>;

/// Gives the number of steps after which it was not on its strand, or had a wrong result.
net::awaitable<int> use_everything(asio_strand own, endpoint peer, pool servers,
                                   region_descriptor remote, std::size_t rounds) {
  auto wrong = 0;
  const auto check = [&](bool is_right) {
    wrong += is_right && own.running_in_this_thread() ? 0 : 1;
  };
  const auto large = pattern({}, 100 * kib);
  for (std::uint64_t number = 0; number < rounds; ++number) {
    check(co_await async_start(call(peer, add_one, number), net::use_awaitable) == number + 1);
    check(co_await async_start(call(servers, add_one, number), net::use_awaitable) == number + 1);
    check((co_await async_start(peer.deliver(spare_id, large), net::use_awaitable)).has_value());
    check((co_await async_start(peer.fetch_atomic<std::uint64_t>(atomic_op::add, remote, 0, 1),
                                net::use_awaitable))
              .has_value());
    check(code_of(co_await async_start(endpoint{}.flush(), net::use_awaitable)) == errc::closed);
  }
  co_return wrong;
}

BOOST_FIXTURE_TEST_SUITE(asio, region_pair)

BOOST_AUTO_TEST_CASE(coroutines_on_a_thread_pool_await_any_operation_and_stay_on_their_strands) {
  auto threads = net::thread_pool{4};
  serve(
      *server, add_one, [](std::uint64_t number) { return number + 1; },
      on_asio(threads.get_executor()));
  server->on_message(spare_id, [](message /*ignored*/) {});
  const auto servers = must(pool::open(*client, {server_address}));
  auto ended = std::vector<std::future<int>>{};
  while (ended.size() < 8) {
    const auto own = net::make_strand(threads.get_executor());
    ended.push_back(net::co_spawn(own, use_everything(own, to_server, servers, remote, scaled(100)),
                                  net::use_future));
  }
  for (auto& each : ended) {
    BOOST_TEST(each.get() == 0);
  }
  server.stop();
  threads.join();
}

#ifdef WEFT_STANDALONE_ASIO
BOOST_AUTO_TEST_CASE(a_cancellation_slot_cancels_the_operation) {
  const auto held = held_requests{*server};
  auto signal = net::cancellation_signal{};
  auto ended = std::promise<error>{};
  async_start(to_server.call(raw_id, {}),
              net::bind_cancellation_slot(signal.slot(), [&](const result<parcel>& reply) {
                ended.set_value(error_of(reply));
              }));
  std::ignore = held.await();
  client.on_shard([&] { signal.emit(net::cancellation_type::terminal); });
  BOOST_TEST(ended.get_future().get().cause() == errc::cancelled);
}
#endif

BOOST_AUTO_TEST_CASE(a_task_takes_a_token_too) {
  serve(*server, add_one, [](std::uint64_t number) { return number + 1; });
  auto both = when_all(call(to_server, add_one, 1U), call(to_server, add_one, 2U));
  const auto [first, second] = must(async_start(std::move(both), net::use_future).get());
  BOOST_TEST(must(first) + must(second) == 5U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
