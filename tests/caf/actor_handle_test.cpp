#include <weft/actor_handles.hpp>

#include "memory/pages.hpp"
#include "rig.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

struct handles : caf_node<> {
  template <class T = void, class Handle, class Request>
  result<T> ask_for(const Handle& asked, Request wish) {
    return must(ask<ask::answer<T>>(asked, std::move(wish))).outcome;
  }

  [[nodiscard]] auto to_self() const { return to_actor(caf::actor_cast<caf::actor>(self)); }

  node far{narrow_options()};
  node near{must(start_runtime(system, narrow_options()))};
  endpoint peer = near.connect(far.listen());
  endpoint accepted = far.await(event_kind::connected).endpoint;
  endpoint_actor front = actor_of(system, peer);
};

BOOST_FIXTURE_TEST_SUITE(actor_handles, handles)

BOOST_AUTO_TEST_CASE(an_endpoints_actor_takes_every_operation) {
  const auto bytes = pattern({}, 100 * kib);
  const auto memory = must(far->allocate_region(mib, {rights::all}));
  const auto remote = memory.descriptor();
  far->on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  must(ask_for(front, ask::send{.id = checked_id, .bytes = bytes}));
  BOOST_TEST(
      matches(must(ask_for<parcel>(front, ask::call{.id = spare_id, .bytes = bytes})).bytes(), {}));
  must(ask_for(front, ask::put{.bytes = bytes, .region = remote, .offset = 64}));
  BOOST_TEST(
      (must(ask_for<byte_vector>(
           front, ask::get{.size = bytes.size(), .region = remote, .offset = 64})) == bytes));

  using word = std::int64_t;
  BOOST_TEST(must(ask_for<word>(front, ask::atomic<word>{.region = remote, .operand = -5})) == 0);
  BOOST_TEST(must(ask_for<word>(
                 front, ask::atomic<word>{.region = remote, .operand = 9, .expected = -5})) == -5);
  BOOST_TEST(must(ask_for<std::uint32_t>(front, ask::atomic<std::uint32_t>{.region = remote})) ==
             9U);

  auto echoed = byte_vector(bytes.size());
  must(ask_for(front, ask::post{7, bytes}));
  must(accepted.receive_tagged({7}, echoed).wait());
  must(accepted.send_tagged(8, echoed).wait());
  const auto got = must(ask_for<ask::received>(front, ask::receive{tag_pattern{8}, mib}));
  BOOST_TEST((got.about.tag == 8 && got.bytes == bytes));
  BOOST_TEST(code_of(ask_for<ask::received>(front, ask::receive{{}, ~std::size_t{0}})) ==
             errc::message_too_large);

  auto local = byte_vector(bytes.size());
  const auto fetch = must(transfer::get(std::array{get_part{local, remote, 64}}));
  must(ask_for(front, ask::start{peer.run(fetch)}));
  BOOST_TEST((local == bytes));
  BOOST_TEST(code_of(ask_for(front, ask::start{})) == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(both_ends_of_a_stream_are_actors) {
  using item = std::optional<byte_vector>;
  byte_stream::serve(*far, spare_id,
                     [&, to = caf::actor_cast<caf::actor>(self)](const byte_stream& opened) {
                       portable::send(to, ask::answer<stream_actor>{actor_of(system, opened)});
                     });
  const auto client = must(ask_for<stream_actor>(front, ask::open_stream{spare_id}));
  const auto server = must(next<ask::answer<stream_actor>>().outcome);
  must(ask_for(client, ask::write_item{pattern({})}));
  BOOST_TEST((must(ask_for<item>(server, ask::read_item{})) == pattern({})));
  must(ask_for(server, ask::close{}));
  BOOST_TEST(!must(ask_for<item>(client, ask::read_item{})));
}

BOOST_AUTO_TEST_CASE(handles_are_good_over_restarts_and_down_at_the_end) {
  const auto queue = must(near->open_completion_queue());
  must(peer.bind({.transmit = {queue}}));
  const auto completions = actor_of(system, *near, queue);
  const auto unmaps = actor_of(system, *near, must(near->open_unmap_queue()));
  const auto card = actor_of(system, *near, must(near->allocate_nic()));
  self->monitor(front);
  self->monitor(completions);
  self->monitor(unmaps);
  self->monitor(card);
  must(ask_for(completions, ask::completions{.target = to_self()}));
  must(ask_for(unmaps, ask::unmaps{.target = to_self()}));
  auto memory = std::optional<pages>{std::in_place, 4 * kib};
  must(ask_for<watch_id>(unmaps, ask::watch{memory->bytes(), 6}));
  for (const auto* victim : {"endpoint-", "completions-", "watches-", "nic-"}) {
    kill_actor(*near, victim);
  }

  must(
      ask_for(front, ask::send{.id = checked_id, .bytes = pattern({}), .options = {.context = 5}}));
  BOOST_TEST(next<batch<full_entry>>().items().front().context == 5U);
  memory.reset();
  BOOST_TEST(next<batch<unmap_event>>().items().front().cookie == 6U);
  BOOST_TEST(must(ask_for<nic_info>(card, ask::info{})).allocations >= 1U);
  BOOST_TEST(must(ask_for<endpoint_info>(front, ask::info{})).session_id ==
             accepted.info().session_id);
  BOOST_TEST(!has_mail());

  portable::send(self, front, ask::receive{{}, 8});
  must(ask_for(front, ask::close{}));
  BOOST_TEST(code_of(next<ask::answer<ask::received>>().outcome) == errc::closed);
  const auto down = next<caf::down_msg>();
  BOOST_TEST((down.source == front && !down.reason));
  near.stop();
  for (int count = 0; count < 3; ++count) {
    std::ignore = next<caf::down_msg>();
  }
}

BOOST_AUTO_TEST_CASE(a_stalled_peer_takes_none_of_anothers_places_at_a_gateway) {
  const auto healthy = node{narrow_options()};
  const auto other = near.connect(healthy.listen());
  const auto door = spawn_gateway(system, *near);
  pause(far, accepted);
  for (std::uint32_t index = 0; index < 4096; ++index) {
    portable::send(door, ask::send{peer, checked_id, pattern({0, index})});
  }
  BOOST_TEST(code_of(ask_for(door, ask::send{peer, spare_id})) == errc::would_block);
  must(ask_for(door, ask::send{other, checked_id, pattern({})}));
  accepted.resume_delivery();
  far.await_messages(4096);
}

BOOST_AUTO_TEST_CASE(a_system_does_not_wait_for_wefts_actors) {
  const auto door = spawn_gateway(system, *near);
  must(ask_for(door, ask::send{peer, checked_id, pattern({})}));
  BOOST_TEST(system.registry().running() == 1U); // `self`.
  self->await_all_other_actors_done();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
