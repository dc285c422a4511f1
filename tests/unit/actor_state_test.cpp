// What each kind of actor owns is still there for its next life.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "memory/pages.hpp"
#include "operations/matching_rig.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

/// Kills an actor of shard 0 and runs `meanwhile` before the shard can restart it, so whatever that
/// sends goes to the dead life.
void while_dead(const node& owner, std::string_view victim,
                const std::function<void()>& meanwhile) {
  // The metric, unlike the tree, still counts an actor whose next life has ended by now.
  const auto restarts = [&] { return owner.metric("weft_actor_restarts_total"); };
  const auto before = restarts();
  owner.on_shard([&] {
    kill_actor(*owner, victim);
    meanwhile();
  });
  eventually([&] { return restarts() == before + 1; });
}

/// `add(n)` puts an item into the queue, and `number_of` reads the n back from that item.
template <class Item, class Queue, class Add>
void check_feed_survives(const node& owner, std::string_view victim, const Queue& queue,
                         const Add& add, std::uint64_t Item::*number_of) {
  using shelved = std::vector<batch<Item>>;
  const auto out = watched<shelved>{};
  const auto keep_on = [](watched<shelved> shelf) {
    return [=](const batch<Item>& items) { shelf.with([&](auto& all) { all.push_back(items); }); };
  };
  const auto take_only = [&](const watched<shelved>& shelf, std::uint64_t expected) {
    const auto held = shelf.until([](const shelved& all) { return !all.empty(); });
    BOOST_TEST_REQUIRE(held.size() == 1U);
    BOOST_TEST(std::invoke(number_of, held.front().take().value()) == expected);
  };
  queue.subscribe(keep_on(out));
  add(0);
  take_only(out, 0);

  // The batch that is out has the only credit, in the next life too.
  add(1);
  while_dead(owner, victim, [] {});
  owner.on_shard([] {});
  BOOST_TEST(out.get().size() == 1U);

  // The credit comes back to a dead life.
  while_dead(owner, victim, [&] { out.set({}); });
  take_only(out, 1);

  // So do an item that was not taken, and a new subscriber.
  add(2);
  out.set({});
  out.until([](const shelved& all) { return !all.empty(); });
  const auto successor = watched<shelved>{};
  while_dead(owner, victim, [&] {
    out.set({});
    queue.subscribe(keep_on(successor));
  });
  take_only(successor, 2);
  BOOST_TEST(out.get().empty());
}

const auto link_owners = boost::unit_test::data::make({"/endpoint-", "/nic-"});

BOOST_FIXTURE_TEST_SUITE(actor_state, tagging_pair)

BOOST_DATA_TEST_CASE(receives_claims_and_deferred_messages_outlive_a_links_actor, link_owners,
                     victim) {
  send(large);
  send(large);
  send(large);
  send(small);
  overtake();
  const auto claimed = server->claim(tag_pattern{1}).value();
  const auto discarded = server->claim(tag_pattern{2}).value();
  auto& early_bytes = buffers.emplace_back(large);
  auto& claimed_bytes = buffers.emplace_back(large);
  const auto early = started{to_client.receive_tagged({4}, early_bytes)};
  while_dead(client, victim, [] {});
  client.await(event_kind::resumed);
  server.await(event_kind::resumed);

  auto receiving = std::optional<started<receipt>>{};
  while_dead(server, victim, [&] {
    receiving.emplace(claimed.receive(claimed_bytes));
    discarded.discard();
  });
  send(large);
  BOOST_TEST((receiving->code() == errc::none && matches(claimed_bytes, {0, 1})));
  BOOST_TEST((early.code() == errc::none && matches(early_bytes, {0, 4})));
  BOOST_TEST((receives(3) && receives(0)));
  BOOST_TEST(sends_ending_with(errc::none) == 5U);
  BOOST_TEST(client.count(event_kind::reset) == 0U);
}

BOOST_AUTO_TEST_CASE(a_cancellation_sent_to_a_dead_endpoint_actor_reaches_the_next) {
  const auto stop = std::stop_source{};
  const auto sending = send(large, {.stop = stop.get_token()});
  overtake();
  while_dead(client, "/endpoint-", [&] { stop.request_stop(); });
  BOOST_TEST(error_of(sending.wait()).cause() == errc::cancelled);
  eventually([&] { return !server->probe(any_tag); });
}

BOOST_AUTO_TEST_CASE(work_and_a_close_sent_to_a_dead_endpoint_actor_reach_the_next) {
  while_dead(client, "/endpoint-", [&] {
    must(to_server.send(checked_id, pattern({})));
    to_server.close(patience());
  });
  const auto closed = client.await(event_kind::closed);
  BOOST_TEST((closed.cause.code() == errc::closed && closed.unconfirmed == 0));
  BOOST_TEST(server.await_messages(1).messages == 1U);
}

BOOST_AUTO_TEST_CASE(a_request_for_a_link_sent_to_a_dead_nic_actor_is_served_by_the_next) {
  auto second = endpoint{};
  while_dead(client, "/nic-", [&] { second = must(client->connect(server_address)); });
  await_link(second);
  BOOST_TEST(!deliver(second, checked_id, pattern({})));
  overtake();
}

BOOST_AUTO_TEST_CASE(the_subscriber_and_its_credit_outlive_a_completion_queues_actor) {
  const auto queue = must(client->open_completion_queue());
  must(to_server.bind({.transmit = {queue}}));
  const auto add = [&](std::uint64_t number) {
    must(to_server.deliver(spare_id, {}, {.context = number}).wait());
  };
  check_feed_survives<full_entry>(client, "queues/completions", queue, add, &full_entry::context);
}

BOOST_AUTO_TEST_CASE(the_subscriber_and_its_credit_outlive_a_notifier_queues_actor,
                     *boost::unit_test::precondition([](boost::unit_test::test_unit_id /*test*/) {
                       return probe_unmap_notifier().has_value();
                     })) {
  const auto queue = must(client->open_unmap_queue());
  const auto memory = pages{3 * page};
  for (std::size_t number = 0; number < 3; ++number) {
    must(queue.watch(memory.part(number), number));
  }
  const auto add = [&](std::uint64_t number) { pages::map_over(memory.part(number)); };
  check_feed_survives<unmap_event>(client, "notifiers/watches", queue, add, &unmap_event::cookie);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
