#include <boost/test/unit_test.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scoped_actor.hpp>

#include <weft/actors.hpp>

#include "memory/pages.hpp"
#include "operations/rig.hpp"

namespace weft::test {
namespace {

constexpr std::size_t max_gateway_operations = 4096;

struct actor_host {
  actor_host() : peer{must(ask_for<endpoint>(ask::connect{far.listen()}))} {}

  template <class T = void, class Request>
  result<T> ask_for(Request wish) {
    auto outcome = result<T>{};
    portable::request(self, door, patience(), std::move(wish))
        .receive([&](ask::answer<T>& given) { outcome = std::move(given.outcome); },
                 [](const caf::error& why) { fail(to_string(why)); });
    return outcome;
  }

  /// The next message of that type in the mailbox.
  template <class T>
  T next() {
    auto found = T{};
    self->receive([&](T& arrived) { found = std::move(arrived); },
                  caf::after(std::chrono::duration_cast<std::chrono::milliseconds>(patience())) >>
                      [] { fail("no message came"); });
    return found;
  }

  [[nodiscard]] auto to_self() const { return to_actor(caf::actor_cast<caf::actor>(self)); }

  static runtime_options small_budget() {
    auto options = narrow_options();
    options.receive_budget_bytes = 256 * kib;
    return options;
  }

  caf::actor_system_config config;
  caf::actor_system system{config};
  node far{narrow_options()};
  runtime near = must(start_runtime(system, small_budget()));
  caf::scoped_actor self{system};
  gateway door = spawn_gateway(system, near);
  endpoint peer;
};

BOOST_FIXTURE_TEST_SUITE(gateways, actor_host)

BOOST_AUTO_TEST_CASE(an_actor_sends_calls_puts_and_gets_by_messages) {
  far->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  const auto memory = must(far->allocate_region(mib, {rights::all}));
  const auto bytes = pattern({}, 200 * kib);
  must(ask_for(ask::send{peer, checked_id, bytes}));
  BOOST_TEST(far.await_messages(1).bytes == bytes.size());
  BOOST_TEST(matches(must(ask_for<parcel>(ask::call{peer, spare_id, bytes})).bytes(), {}));
  must(ask_for(ask::put{peer, bytes, memory.descriptor(), 5}));
  BOOST_TEST(
      (must(ask_for<byte_vector>(ask::get{peer, bytes.size(), memory.descriptor(), 5})) == bytes));
  BOOST_TEST(code_of(ask_for<byte_vector>(ask::get{peer, ~std::size_t{0}, memory.descriptor()})) ==
             errc::out_of_bounds);
  BOOST_TEST(code_of(ask_for(ask::send{})) == errc::closed);
  BOOST_TEST(code_of(ask_for<address>(ask::listen{"nonsense"})) == errc::invalid_address);
}

BOOST_AUTO_TEST_CASE(sends_wait_for_credit_in_order_and_past_the_limit_are_refused) {
  const auto accepted = far.await(event_kind::connected).endpoint;
  pause(far, accepted);
  for (std::uint32_t index = 0; index < max_gateway_operations; ++index) {
    portable::send(self, door, ask::send{peer, checked_id, pattern({0, index}, 200)});
  }
  BOOST_TEST(code_of(ask_for(ask::send{peer, spare_id})) == errc::would_block);
  accepted.resume_delivery();
  for (std::size_t count = 0; count < max_gateway_operations; ++count) {
    must(next<ask::answer<>>().outcome);
  }
  BOOST_TEST(far.await_messages(max_gateway_operations).messages == max_gateway_operations);
}

BOOST_AUTO_TEST_CASE(a_subscriber_that_holds_its_batch_holds_the_sender_back_and_loses_nothing) {
  must(ask_for(ask::messages{checked_id, to_self()}));
  const auto sent = fill_window(far.await(event_kind::connected).endpoint, {}, 1000);
  BOOST_TEST(sent < 700U);
  BOOST_TEST(self->mailbox().size() == 1U);
  auto received = tally{};
  while (received.messages < sent) {
    const auto arrived = next<batch<delivered_message>>();
    for (const auto& each : arrived.items()) {
      BOOST_TEST_REQUIRE((each.source == peer));
      received.take(each.body.bytes());
    }
  }
  BOOST_TEST(received.fault == "");
}

BOOST_AUTO_TEST_CASE(calls_wait_for_the_next_subscriber_if_one_has_exited) {
  {
    const auto brief = caf::scoped_actor{system};
    must(ask_for(ask::calls{spare_id, to_actor(caf::actor_cast<caf::actor>(brief))}));
  }
  const auto caller = far.await(event_kind::connected).endpoint;
  const auto reply = started{caller.call(spare_id, pattern({4, 4}))};
  std::ignore = caller.deliver(message_id{99}, {}).wait();
  must(ask_for(ask::calls{spare_id, to_self()}));
  const auto asked = next<batch<request>>();
  asked.items().front().reply(asked.items().front().bytes());
  BOOST_TEST(matches(must(reply.wait()).bytes(), {4, 4}));
}

BOOST_AUTO_TEST_CASE(completions_unmap_events_and_endpoint_events_come_as_batches) {
  const auto queue = must(near.open_completion_queue());
  must(peer.bind({.transmit = {queue}}));
  must(ask_for(ask::completions{queue, to_self()}));
  must(ask_for(ask::send{peer, checked_id, pattern({}), {.context = 5}}));
  BOOST_TEST(next<batch<full_entry>>().items().front().context == 5U);

  const auto watches = must(near.open_unmap_queue());
  must(ask_for(ask::unmaps{watches, to_self()}));
  must(watches.watch(pages{page}.bytes(), 6));
  BOOST_TEST(next<batch<unmap_event>>().items().front().cookie == 6U);

  must(ask_for(ask::events{to_self()}));
  peer.drop_link();
  BOOST_TEST(next<batch<endpoint_event>>().items().front().kind == event_kind::degraded);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
