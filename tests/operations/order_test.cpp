// Operations keep their order whatever their style, and however long they wait for room.

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

template <class T>
std::future<errc> awaited(pending<T> operation) {
  return spawn(
      [](pending<T> wanted) -> task<errc> { co_return code_of(co_await wanted); }(operation));
}

/// A pair whose client has filled the window and its queue, since the server delivers nothing.
struct jammed_pair : region_pair {
  jammed_pair() : region_pair{narrow_options()} {
    server->on_message(spare_id, [](message /*filling*/) {});
    pause(server, to_client);
    for (std::size_t sent = 0; sent < 4 * smallest_window + 256 * kib; sent += filling.size()) {
      fillers.push_back(awaited(to_server.deliver(spare_id, filling)));
    }
  }

  ~jammed_pair() {
    to_client.resume_delivery();
    std::ranges::for_each(fillers, &std::future<errc>::wait);
  }

  byte_vector filling = byte_vector(16 * kib);
  std::vector<std::future<errc>> fillers;
};

} // namespace

BOOST_AUTO_TEST_SUITE(ordering)

BOOST_FIXTURE_TEST_CASE(no_style_overtakes_an_operation_that_waits, jammed_pair) {
  constexpr std::uint32_t count = 90;
  auto messages = std::vector<byte_vector>{};
  for (std::uint32_t index = 0; index < count; ++index) {
    messages.push_back(pattern({0, index}, index % 9 == 0 ? 70 * kib : 8 * kib));
  }
  for (std::uint32_t index = 0; index < count; ++index) {
    const auto next = to_server.deliver(checked_id, messages[index]);
    if (index == count / 3) {
      to_client.resume_delivery();
    }
    if (index < count / 3 || index % 3 == 0) {
      fillers.push_back(awaited(next));
    } else if (index % 3 == 1) {
      std::ignore = started{next};
    } else {
      retry(to_server, [&] { return to_server.send(checked_id, messages[index]); });
    }
  }
  must(to_server.flush().wait());
  BOOST_TEST(server.await_messages(count).messages == count);
}

BOOST_FIXTURE_TEST_CASE(a_flush_waits_for_operations_that_wait_for_room, jammed_pair) {
  const auto bytes = pattern({5, 6}, 8 * kib);
  auto put = awaited(to_server.put(bytes, remote, 0));
  const auto flushed = started{to_server.flush()};
  to_client.resume_delivery();
  BOOST_TEST(flushed.code() == errc::none);
  BOOST_TEST((put.wait_for(0s) == std::future_status::ready));
  BOOST_TEST(matches(at(0, bytes.size()), {5, 6}));
}

BOOST_FIXTURE_TEST_CASE(what_waits_behind_a_put_that_is_given_up_fails_with_it, jammed_pair) {
  const auto bytes = pattern({5, 6}, kib);
  const auto stop = std::stop_source{};
  auto put = awaited(to_server.put(bytes, remote, 0, {.stop = stop.get_token()}));
  auto other_put = awaited(to_server.put(bytes, remote, kib));
  auto done = awaited(to_server.deliver(spare_id, {}));
  stop.request_stop();
  BOOST_TEST(put.get() == errc::not_sent);
  auto later = awaited(to_server.deliver(spare_id, {}));

  to_client.resume_delivery();
  BOOST_TEST(other_put.get() == errc::none);
  BOOST_TEST(done.get() == errc::put_failed);
  BOOST_TEST(later.get() == errc::none);
}

BOOST_FIXTURE_TEST_CASE(each_waiting_operation_ends_by_its_own_deadline_or_token, jammed_pair) {
  auto stops = std::vector<std::stop_source>(200);
  auto cancelled = std::vector<std::future<errc>>{};
  auto timed = std::vector<std::future<errc>>{};
  for (const auto& stop : stops) {
    cancelled.push_back(awaited(to_server.deliver(checked_id, {}, {.stop = stop.get_token()})));
    const auto timeout = 1ms * (stops.size() - timed.size());
    timed.push_back(awaited(to_server.deliver(checked_id, {}, {.timeout = timeout})));
  }
  const auto survivor = pattern({0, 0});
  auto survived = awaited(to_server.deliver(checked_id, survivor));
  for (std::size_t index = 0; index < stops.size(); ++index) {
    const auto scattered = index * 77 % stops.size();
    stops[scattered].request_stop();
    BOOST_TEST(cancelled[scattered].get() == errc::not_sent);
    BOOST_TEST(timed[scattered].get() == errc::not_sent);
  }
  to_client.resume_delivery();
  BOOST_TEST(survived.get() == errc::none);
  BOOST_TEST(server.await_messages(1).messages == 1U);
}

BOOST_FIXTURE_TEST_CASE(credits_go_to_waiting_operations_first, connected_pair) {
  const auto finished = must(client->open_counter());
  must(to_server.bind({.transmit = {.counter = finished, .credits = 1}}));
  pause(server, to_client);
  const auto messages = std::array{pattern({0, 0}), pattern({0, 1}), pattern({0, 2})};
  must(to_server.send(checked_id, messages[0]));
  auto second = awaited(to_server.deliver(checked_id, messages[1]));
  BOOST_TEST(code_of(to_server.send(checked_id, messages[2])) == errc::would_block);
  to_client.resume_delivery();
  retry(to_server, [&] { return to_server.send(checked_id, messages[2]); });
  BOOST_TEST(second.get() == errc::none);
  BOOST_TEST(server.await_messages(3).messages == 3U);
}

BOOST_FIXTURE_TEST_CASE(a_flush_or_a_revocation_without_a_callback_reaches_the_queue, region_pair) {
  const auto queue = must(server->open_completion_queue({.capacity = 1}));
  const auto next_entry = [&] {
    auto entry = std::array<msg_entry, 1>{};
    eventually([&] { return must(queue.read<msg_entry>(entry)) == 1; });
    return std::pair{entry[0].context, entry[0].flags};
  };
  must(to_client.bind({.transmit = {.queue = queue}}));
  const auto lent = must(whole.grant(to_client, 0, 8, rights::remote_read));

  must(to_client.flush({.context = 7}).submit());
  must(to_client.flush().wait()); // With a callback it needs no place.
  must(lent.revoke(8).submit());  // Nor does the revocation wait for one.
  BOOST_TEST(code_of(to_server.get(at(8, 8), lent.descriptor(), 0).wait()) == errc::invalid_key);
  BOOST_TEST((next_entry() == std::pair{std::uint64_t{7}, entry_flag::flush}));
  BOOST_TEST((next_entry() == std::pair{std::uint64_t{8}, entry_flag::revoke}));

  must(server->bind({.transmit = {.queue = queue}}));
  must(whole.revoke(9).submit());
  BOOST_TEST((next_entry() == std::pair{std::uint64_t{9}, entry_flag::revoke}));
}

BOOST_AUTO_TEST_SUITE_END()
