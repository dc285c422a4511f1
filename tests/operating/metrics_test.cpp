#include <sys/mman.h>
#include <sys/resource.h>

#include <set>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <boost/test/unit_test.hpp>

#include "api/runtime_core.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using labels = std::map<std::string, std::string>;

void await_metric(const node& owner, const std::string& name, const labels& with,
                  std::uint64_t value, place where = place::current()) {
  eventually([&] { return owner.metric(name, with) == value; }, where);
}

runtime_options named(const std::string& name) {
  auto options = test_options();
  options.name = name;
  return options;
}

BOOST_AUTO_TEST_SUITE(metrics)

BOOST_FIXTURE_TEST_CASE(traffic_is_counted_by_operation_at_both_ends_and_a_sample_is_timed,
                        connected_pair) {
  const auto target = must(server->allocate_region(kib, {rights::all}));
  server->on_call(spare_id, [](request asked) { asked.reply(pattern({}, 50)); });
  auto bytes = byte_vector(300);
  must(to_server.put(pattern({}, 200), target.descriptor(), 0).wait());
  must(to_server.get(bytes, target.descriptor(), 0).wait());
  must(to_server.call(spare_id, pattern({}, 40)).wait());
  must(to_server.send_tagged(1, pattern({}, 30)).wait());

  for (const auto& [operation, out, back] :
       {std::tuple{"put", 200U, 0U}, {"get", 0U, 300U}, {"call", 40U, 50U}, {"tagged", 30U, 0U}}) {
    const auto of = labels{{"operation", operation}, {"transport", "tcp"}};
    await_metric(server, "weft_messages_received_total", of, 1);
    await_metric(server, "weft_received_bytes_total", of, out);
    BOOST_TEST(client.metric("weft_messages_sent_total", of) == 1U);
    BOOST_TEST(client.metric("weft_sent_bytes_total", of) == out);
    BOOST_TEST(server.metric("weft_sent_bytes_total", of) == back);
    BOOST_TEST(client.metric("weft_received_bytes_total", of) == back);
  }
  eventually([&] {
    must(to_server.call(spare_id, {}).wait());
    return client.metric("weft_operation_latency_seconds_count", {{"operation", "call"}}) >= 2;
  });
  BOOST_TEST(client.metric("weft_operation_latency_seconds_bucket", {{"le", "+Inf"}}) ==
             client.metric("weft_operation_latency_seconds_count"));
  BOOST_TEST(client.metric("weft_operation_latency_seconds_bucket", {{"le", "3e-07"}}) == 0U);
}

BOOST_AUTO_TEST_CASE(a_stalled_consumer_shows_at_both_ends_and_every_gauge_returns_to_zero) {
  const auto server = node{named("server")};
  const auto client = node{named("cli\"ent\xff")};
  const auto peer = client.connect(server.listen());
  const auto accepted = server.await(event_kind::connected).endpoint;
  pause(server, accepted);
  const auto sent = fill_window(peer, {}, kib);
  await_metric(server, "weft_stalled_endpoints", {}, 1);
  const auto waiting = server->peers().at(0);
  BOOST_TEST((waiting.stalled && waiting.receive_backlog_bytes > 500 * kib));
  await_metric(server, "weft_peer_receive_backlog_bytes", {{"peer", "cli\"ent\\xff"}},
               waiting.receive_backlog_bytes);
  eventually([&] {
    return client.metric("weft_send_backlog_bytes") != 0 &&
           client.metric("weft_send_credit_bytes") < 2 * kib;
  });

  accepted.resume_delivery();
  await_metric(server, "weft_stalled_endpoints", {}, 0);
  await_metric(server, "weft_peer_messages_received_total", {}, sent);
  await_metric(client, "weft_peer_messages_sent_total", {{"peer", "server"}}, sent);
  await_metric(client, "weft_send_backlog_bytes", {}, 0);
  BOOST_TEST(client.metric("weft_links", {{"transport", "tcp"}}) == 1U);

  peer.close();
  for (const auto* side : {&server, &client}) {
    for (const auto* gauge :
         {"weft_endpoints", "weft_links", "weft_send_credit_bytes", "weft_receive_backlog_bytes",
          "weft_unlisted_endpoints", "weft_peer_messages_sent_total"}) {
      await_metric(*side, gauge, {}, 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_failover_is_counted_and_counts_survive_their_actor) {
  const auto options = runtime_options{.transports = {transport::shm, transport::tcp}};
  const auto server = node{options};
  const auto client = node{options};
  const auto peer = must(client->connect(server.listen()));
  start_stream(peer, {.count = 5}).must_succeed();
  BOOST_TEST(detail::runtime_core::of(*client).actors().supervision().kill(
      "runtime/shard-0/endpoints/endpoint-0"));
  client.await(event_kind::resumed);
  BOOST_TEST(client.metric("weft_actor_restarts_total", {{"supervisor", "endpoints"}}) == 1U);
  BOOST_TEST(client.metric("weft_messages_sent_total") == 5U);
  BOOST_TEST(client.metric("weft_failovers_total") == 0U);

  // With no file allowed to be that long, a new link gets no shared memory.
  auto limit = rlimit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  const auto lowered = rlimit{512 * kib, limit.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &lowered);
  peer.drop_link();
  client.await(event_kind::resumed, 2);
  const auto over_tcp = labels{{"transport", "tcp"}};
  await_metric(server, "weft_fallback_links", over_tcp, 1);
  const auto fallen = peer.info();
  ::setrlimit(RLIMIT_FSIZE, &limit);
  BOOST_TEST(fallen.fallback);
  BOOST_TEST(client.metric("weft_failovers_total", over_tcp) == 1U);

  client.await(event_kind::resumed, 3);
  BOOST_TEST(client.metric("weft_fallback_links") == 0U);
  BOOST_TEST(client.metric("weft_reconnects_total") == 3U);
  BOOST_TEST(client.metric("weft_reconnect_pause_seconds_count") == 3U);
  BOOST_TEST(client.metric("weft_peer_reconnects_total") == 3U);
}

BOOST_FIXTURE_TEST_CASE(queues_show_their_depth_and_their_counts_outlast_them, connected_pair) {
  auto queue = must(client->open_completion_queue({.capacity = 16}));
  must(to_server.bind({.transmit = {.queue = queue}}));
  must(to_server.send(checked_id, pattern({})));
  must(to_server.send(spare_id, {}));
  await_metric(client, "weft_completion_queue_entries", {}, 2);
  BOOST_TEST(client.metric("weft_completion_queue_capacity_entries") == 16U);
  BOOST_TEST(queue.read_error().has_value());
  BOOST_TEST(client.metric("weft_completion_queue_entries") == 1U);
  queue = {};
  BOOST_TEST(client.metric("weft_completion_queues") +
                 client.metric("weft_completion_queue_entries") ==
             0U);
  BOOST_TEST(client.metric("weft_completions_total", {{"outcome", "failure"}}) == 1U);

  const auto unmaps = must(client->open_unmap_queue());
  auto* page = ::mmap(nullptr, 4 * kib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  must(unmaps.watch({static_cast<std::byte*>(page), 4 * kib}, 0));
  BOOST_TEST(client.metric("weft_notifier_watches") == 1U);
  ::munmap(page, 4 * kib);
  BOOST_TEST(unmaps.poll().has_value());
  BOOST_TEST(client.metric("weft_notifier_watches") == 0U);
  BOOST_TEST(client.metric("weft_notifier_events_total") == 1U);
}

BOOST_AUTO_TEST_CASE(a_scrape_needs_nothing_of_a_shard_that_is_stuck) {
  const auto pair = connected_pair{};
  pair.server.on_shard([&] {
    // The gate's mutex is held too, as it is while a shard adds an endpoint.
    must(detail::runtime_core::of(*pair.server).node().endpoints.while_open([&] {
      auto scrape =
          std::async(std::launch::async, [&] { return pair.server.metric("weft_links"); });
      return scrape.get() == 1 ? result<>{} : tl::unexpected{error{errc::invalid_argument}};
    }));
  });
  BOOST_TEST(pair.server.actor_restarts() == 0U);
}

BOOST_AUTO_TEST_CASE(one_collector_shows_each_family_once_for_all_runtimes_that_run) {
  auto first = node{named("first")};
  const auto second = node{named("second")};
  const auto shown = collector{};
  must(shown.add(*first));
  must(shown.add(*second));
  BOOST_TEST(mentions(error_of(shown.add(*node{named("first")})), "'first' is collected already"));
  const auto runtimes = [&] {
    auto families = std::set<std::string>{};
    auto names = std::set<std::string>{};
    for (const auto& family : shown.collectable()->Collect()) {
      BOOST_TEST(families.insert(family.name).second);
      for (const auto& series : family.metric) {
        names.insert(
            std::ranges::find(series.label, "runtime", &prometheus::ClientMetric::Label::name)
                ->value);
      }
    }
    return names;
  };
  BOOST_TEST((runtimes() == std::set<std::string>{"first", "second"}));
  first.stop();
  BOOST_TEST((runtimes() == std::set<std::string>{"second"}));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
