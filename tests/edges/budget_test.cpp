#include <malloc.h>

#include <deque>
#include <set>

#include <boost/test/unit_test.hpp>

#include "edges/serving.hpp"
#include "memreg/budget.hpp"
#include "operations/rig.hpp"
#include "runtime/session/call_window.hpp"
#include "runtime/subscriptions/event_backlog.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

runtime_options with_budgets(std::size_t each, std::size_t total) {
  auto options = test_options();
  options.receive_budget_bytes = each;
  options.total_receive_budget_bytes = total;
  return options;
}

/// Retains every message, with the stream of its label.
struct hoarding_server {
  explicit hoarding_server(const runtime_options& options) : server{options} {
    server->on_message(spare_id, [held = held](message arrived) {
      held.with([&](auto& all) { all.push_back(std::make_shared<payload>(arrived.retain())); });
    });
  }

  /// Waits for a message, frees it, and gives its stream.
  std::uint32_t consume() const { // NOLINT(modernize-use-nodiscard)
    eventually([&] { return held.with([](auto& all) { return !all.empty(); }); });
    return held.with([](auto& all) {
      const auto stream = label_of(all.front()->bytes()).stream;
      all.pop_front();
      return stream;
    });
  }

  /// Waits until every large message that has been given memory has arrived in it.
  void await_arrivals() const {
    eventually([&] {
      const auto arrived = held.with([](auto& all) {
        std::size_t bytes = 0;
        for (const auto& each : all) {
          bytes += each->bytes().size();
        }
        return bytes;
      });
      return arrived != 0 &&
             server.metric("weft_receive_budget_used_bytes") < arrived + large_message_bytes;
    });
  }

  /// Waits until `count` endpoints have something that is not delivered.
  void await_waiting(std::ptrdiff_t count) const {
    eventually([&] {
      return std::ranges::count_if(server->peers(), &endpoint_info::receive_backlog_bytes) == count;
    });
  }

  watched<std::deque<std::shared_ptr<payload>>> held;
  node server;
  std::string where = server.listen();
};

} // namespace

BOOST_AUTO_TEST_SUITE(budgets)

BOOST_AUTO_TEST_CASE(pipelined_calls_make_a_server_hold_sixteen_windows_of_replies_and_one_more) {
  constexpr std::size_t reply_bytes = 256 * kib;
  for (const auto request_bytes : {std::size_t{8}, 100 * kib}) {
    const auto value = pattern({}, reply_bytes);
    auto held = std::atomic<std::size_t>{0};
    auto most_held = std::atomic<std::size_t>{0};
    const auto pair = connected_pair{narrow_options()};
    pair.server->on_call(echo_id, [&](request asked) {
      most_held = std::max<std::size_t>(most_held, ++held);
      asked.reply(value, {&held, [](auto* count) { --*count; }});
    });
    auto calls = std::vector<started<parcel>>{};
    for (int count = 0; count < 200; ++count) {
      calls.emplace_back(pair.to_server.call(echo_id, byte_vector(request_bytes)));
    }
    for (const auto& call : calls) {
      BOOST_TEST(must(call.wait()).bytes().size() == reply_bytes);
    }
    BOOST_TEST(most_held <= 16 * smallest_window / reply_bytes + 1);
  }
}

BOOST_AUTO_TEST_CASE(the_call_window_follows_the_size_of_replies) {
  auto window = detail::call_window{8 * mib};
  const auto size_of = [&] {
    return *std::ranges::find_if_not(std::views::iota(std::size_t{0}),
                                     [&](std::size_t held) { return window.admits(held); });
  };
  BOOST_TEST(size_of() == 64U);
  window.note_reply(100);
  BOOST_TEST(size_of() == 65U);
  window.note_reply(256 * kib);
  BOOST_TEST(size_of() == 32U);
  window.note_reply(64 * mib);
  BOOST_TEST(size_of() == 16U);
  window.widen(16);
  BOOST_TEST(size_of() == 32U);
}

BOOST_AUTO_TEST_CASE(a_host_that_answers_later_is_not_given_every_pipelined_call_at_once) {
  constexpr std::size_t calls = 400;
  const auto value = pattern({}, 256 * kib);
  auto options = narrow_options();
  options.threads = threading::host_turned; // So that no pause of a thread widens the window.
  auto server = must(runtime::start(options));
  auto held = std::deque<request>{};
  std::size_t most_held = 0;
  server.on_call(echo_id, [&](request asked) {
    held.push_back(std::move(asked));
    most_held = std::max(most_held, held.size());
  });
  const auto client = node{};
  const auto peer = must(client->connect(to_string(must(server.listen("127.0.0.1:0")))));
  const auto answered = occurrences{};
  for (std::size_t count = 0; count < calls; ++count) {
    spawn([](pending<parcel> call, occurrences replies) -> task<> {
      must(co_await call);
      replies.add();
    }(peer.call(echo_id, {}), answered));
  }
  eventually([&] {
    server.shard().poll();
    if (!held.empty()) {
      held.front().reply(value);
      held.pop_front();
    }
    return answered.count() == calls;
  });
  BOOST_TEST(most_held <= 2 * detail::call_window::first_requests);
}

BOOST_AUTO_TEST_CASE(a_host_may_gather_every_call_before_it_answers_any) {
  constexpr std::size_t count = 1000;
  const auto pair = connected_pair{};
  pair.server->on_call(echo_id, [held = std::make_shared<std::deque<request>>()](request asked) {
    held->push_back(std::move(asked));
    if (held->size() == count) {
      std::ranges::for_each(*held, [](request& each) { each.reply({}); });
      held->clear();
    }
  });
  auto calls = std::vector<started<parcel>>{};
  while (calls.size() < count) {
    calls.emplace_back(pair.to_server.call(echo_id, {}));
  }
  BOOST_TEST(std::ranges::all_of(calls, [](const auto& call) { return call.wait().has_value(); }));
}

BOOST_AUTO_TEST_CASE(an_endpoint_that_holds_nothing_is_not_held_behind_the_total_budgets_line) {
  const auto hoard = hoarding_server{with_budgets(mib, mib)};
  serve_echoes(*hoard.server);
  const auto client = node{};
  const auto hoarder = client.connect(hoard.where);
  must(hoarder.send_tagged(1, byte_vector(200 * kib)).wait());
  const auto large = client.connect(hoard.where);
  const auto waiting = started{large.deliver(spare_id, byte_vector(900 * kib))};
  hoard.await_waiting(1);

  const auto modest = client.connect(hoard.where);
  for (std::uint32_t stream = 0; stream < 3; ++stream) {
    BOOST_TEST(!deliver(modest, spare_id, pattern({stream, 0})));
    BOOST_TEST(hoard.consume() == stream);
    BOOST_TEST(!echo(modest));
  }
  BOOST_TEST(!waiting.ready());
  large.close(0s);
}

BOOST_AUTO_TEST_CASE(a_caller_that_keeps_its_replies_gets_them_all_and_its_messages_too) {
  const auto pair = connected_pair{with_budgets(mib, mib)};
  serve_echoes(*pair.server);
  auto kept = std::vector<parcel>{};
  for (const auto size : {50 * kib, 300 * kib}) {
    for (std::uint32_t index = 0; index < 50; ++index) {
      kept.push_back(must(
          pair.to_server.call(echo_id, pattern({0, index}, size), {.timeout = patience()}).wait()));
    }
  }
  BOOST_TEST(!deliver(pair.to_client, checked_id, pattern({}, 500 * kib)));
  BOOST_TEST(matches(kept.back().bytes(), {0, 49}));
}

BOOST_AUTO_TEST_CASE(empty_unexpected_messages_take_no_more_than_their_budget) {
  constexpr auto budget = 8 * mib;
  auto options = with_budgets(budget, 4 * budget);
  options.window_bytes = smallest_window;
  const auto pair = connected_pair{options};
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const auto before = heap();
  std::uint64_t sent = 0;
  eventually([&] {
    while (pair.to_server.send_tagged(sent, {}).submit()) {
      ++sent;
    }
    return pair.to_client.info().stalled;
  });
  BOOST_TEST(pair.server.metric("weft_receive_budget_used_bytes") >= budget - kib);
  if (!sanitized()) { // Its allocator is not the one that mallinfo2 asks.
    BOOST_TEST(heap() - before <= budget + budget / 8); // The sender's queue is in here too.
  }
  pair.to_server.close(0s);
}

BOOST_AUTO_TEST_CASE(at_the_total_budget_senders_are_served_in_turn_whatever_their_size) {
  constexpr std::uint32_t senders = 12;
  const auto hoard = hoarding_server{with_budgets(mib, mib)};
  const auto client = node{};
  const auto filler = client.connect(hoard.where);
  BOOST_TEST(!deliver(filler, spare_id, pattern({senders, 0}, 1000 * kib)));

  auto peers = std::vector<endpoint>{};
  for (std::uint32_t stream = 0; stream < senders; ++stream) {
    peers.push_back(client.connect(hoard.where));
    for (std::uint32_t index = 0; index < 3; ++index) {
      const auto size = stream == senders / 2 ? 900 * kib : 100 * kib;
      std::ignore = started{peers.back().deliver(spare_id, pattern({stream, index}, size))};
    }
  }
  hoard.await_waiting(senders);

  hoard.consume();
  auto served = std::map<std::uint32_t, int>{};
  for (std::uint32_t count = 0; count < 3 * senders; ++count) {
    // The largest has to be asked for, so later ones, whose data is here already, could pass it.
    hoard.await_arrivals();
    // Those that were served together may arrive in any order.
    if (++served[hoard.consume()] == 3) {
      BOOST_TEST(served.size() == senders, "one had a third turn before another had a first");
    }
  }
}

BOOST_AUTO_TEST_CASE(a_sender_that_gives_up_leaves_the_line_for_the_total_budget) {
  const auto hoard = hoarding_server{with_budgets(mib, mib)};
  const auto client = node{};
  BOOST_TEST(!deliver(client.connect(hoard.where), spare_id, pattern({}, 500 * kib)));
  const auto stop = std::stop_source{};
  const auto large = client.connect(hoard.where);
  const auto first =
      started{large.deliver(spare_id, byte_vector(900 * kib), {.stop = stop.get_token()})};
  hoard.await_waiting(1);
  const auto second =
      started{client.connect(hoard.where).deliver(spare_id, byte_vector(100 * kib))};
  hoard.await_waiting(2);
  BOOST_TEST(!second.ready());

  stop.request_stop();
  BOOST_TEST(first.code() == errc::outcome_unknown);
  BOOST_TEST(second.code() == errc::none);
}

BOOST_AUTO_TEST_CASE(freed_bytes_are_kept_for_the_first_in_line) {
  const auto total = std::make_shared<detail::shared_budget>(100 * kib);
  auto receivers = std::vector<std::shared_ptr<detail::memory_budget>>{};
  auto woken = std::vector<std::size_t>{};
  const auto ask = [&](std::size_t index, std::size_t size) {
    return receivers.at(index)->fits_or_wait(size, [&woken, index] { woken.push_back(index); });
  };
  for (int count = 0; count < 3; ++count) {
    receivers.push_back(std::make_shared<detail::memory_budget>(mib, total));
  }
  auto first = receivers[0]->allocate(40 * kib);
  auto second = receivers[0]->allocate(40 * kib);

  BOOST_TEST(!ask(2, 90 * kib));
  BOOST_TEST(!ask(1, 15 * kib));
  first.reset();
  BOOST_TEST(woken.empty());
  second.reset();
  BOOST_TEST(woken == std::vector<std::size_t>{2});
  BOOST_TEST(!ask(0, 50 * kib)); // Though nothing is allocated.
  BOOST_TEST(ask(2, 90 * kib));
  std::ignore = receivers[2]->allocate(90 * kib);
  BOOST_TEST(woken == (std::vector<std::size_t>{2, 1, 0}));
}

BOOST_AUTO_TEST_CASE(events_without_a_subscriber_are_bounded_and_spare_endpoints_that_it_knew) {
  constexpr auto kept = detail::event_backlog::max_unseen_endpoints_without_subscriber;
  const auto seen = watched<std::vector<endpoint_event>>{};
  const auto record = [seen](const batch<endpoint_event>& events) {
    seen.with([&](auto& all) { std::ranges::copy(events.items(), std::back_inserter(all)); });
  };
  const auto server = node{};
  const auto client = node{};
  const auto where = server.listen();
  const auto come_and_go = [&](const endpoint& peer) {
    peer.close();
    client.await(event_kind::closed, 1, peer);
    client.forget();
  };
  must(server->subscribe_events(record));
  const auto known = client.connect(where);
  const auto as_seen = seen.until([](const auto& all) { return !all.empty(); }).front().endpoint;

  must(server->subscribe_events({}));
  come_and_go(known);
  for (std::size_t count = 0; count < kept + 50; ++count) {
    come_and_go(client.connect(where));
  }
  eventually([&] { return server.endpoint_actors() == 0; });
  must(server->subscribe_events(record));

  const auto closed = [](const endpoint_event& event) { return event.kind == event_kind::closed; };
  const auto all = seen.until([&](const auto& so_far) {
    return std::cmp_greater(std::ranges::count_if(so_far, closed), kept);
  });
  BOOST_TEST(std::ranges::count(all, event_kind::connected, &endpoint_event::kind) == 1 + kept);
  BOOST_TEST((std::ranges::find_if(all, closed)->endpoint == as_seen));
  BOOST_TEST(server.metric("weft_dropped_events_total") >= 2 * 50U);
}

BOOST_FIXTURE_TEST_CASE(in_a_long_backlog_one_reset_stands_for_many, connected_pair) {
  using detail::event_backlog;
  constexpr auto sessions = event_backlog::long_backlog;
  auto backlog = event_backlog{};
  for (std::size_t count = 0; count < sessions; ++count) {
    for (const auto kind : {event_kind::connected, event_kind::degraded, event_kind::reset}) {
      const auto unconfirmed = kind == event_kind::reset ? 1U : 0U;
      std::ignore = backlog.add(
          {count, {.kind = kind, .endpoint = to_server, .unconfirmed = unconfirmed}}, false, true);
    }
  }
  std::size_t waiting = 0;
  std::uint64_t unconfirmed = 0;
  auto last = endpoint_event{};
  for (; !backlog.empty(); ++waiting) {
    last = backlog.pop();
    unconfirmed += last.unconfirmed;
  }
  BOOST_TEST(waiting <= event_backlog::long_backlog + 2);
  BOOST_TEST(unconfirmed == sessions);
  BOOST_TEST(last.kind == event_kind::reset);
}

BOOST_AUTO_TEST_SUITE_END()
