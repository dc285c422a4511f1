#include "transport/verbs/queue_pair.hpp"

#include <boost/test/unit_test.hpp>

#include "support/device_features.hpp"
#include "support/pattern.hpp"
#include "support/strict_verbs.hpp"
#include "support/waiting.hpp"
#include "transport/verbs/packet_lane.hpp"

namespace weft::detail {
namespace {

using test::must;

std::shared_ptr<device> open_first_device() {
  return must(device::open(device_list{}.devices().front()));
}

struct idle_host final : nic_host {
  [[nodiscard]] reactor& events() const noexcept override { return *unused; }
  void expect_input() override {}
  void on_ready() override {}

  std::unique_ptr<reactor> unused = must(make_epoll_reactor());
};

struct two_queue_pairs {
  two_queue_pairs() { relink(); }

  void relink() {
    for (auto* each : {&near, &far}) {
      const auto group = must(queue_group::create(channel, 1));
      *each = must(queue_pair::create(group, must(route::from(*owner, 1, {"127.0.0.1"})), nullptr));
      must((*each)->provide_log(0));
    }
    must(must(near->prepare_to_connect(far->describe()))());
    must(must(far->prepare_to_connect(near->describe()))());
  }

  /// Posts the chain, whose last request is signalled, and gives how that ended.
  static errc finish(queue_pair& pair) {
    must(pair.post());
    test::eventually(
        [&] { return must(pair.group().collect()), pair.fault() || pair.next_finished(); });
    return pair.fault().code();
  }

  [[nodiscard]] errc read(const_bytes from, std::uint32_t key) {
    near->read(element_of(target, *into), {address_range::of(from).begin, key}, signalled);
    return finish(*near);
  }

  static constexpr auto signalled = work{work::owner::drain};

  idle_host host;
  std::shared_ptr<device> owner = open_first_device();
  std::shared_ptr<completion_channel> channel = must(completion_channel::open(owner, host));
  test::byte_vector target = test::byte_vector(64);
  registration into = must(owner->register_memory(target, IBV_ACCESS_LOCAL_WRITE));
  std::unique_ptr<queue_pair> near;
  std::unique_ptr<queue_pair> far;
};

struct lane_end {
  explicit lane_end(queue_pair& used) : pair{&used}, lane{used} {}

  std::size_t send_until_refused() {
    std::size_t sent = 0;
    for (; lane.can_send_frames(); ++sent) {
      lane.send_frames(test::pattern({}), {}, 0, {work::owner::drain});
    }
    must(pair->post());
    return sent;
  }

  /// Gives the number of packets with frames that have come.
  std::size_t take_events() {
    std::size_t packets = 0;
    must(pair->group().collect());
    while (pair->next_finished() ||
           must(lane.receive([&](packet_label /*frames*/, const_bytes /*any*/) { ++packets; }))) {
    }
    lane.give_credit({work::owner::drain});
    must(pair->post());
    return packets;
  }

  queue_pair* pair;
  packet_lane lane;
};

BOOST_FIXTURE_TEST_SUITE(queue_pairs, two_queue_pairs)

BOOST_AUTO_TEST_CASE(two_on_one_port_differ_only_in_their_number) {
  auto first = near->describe().address;
  const auto second = far->describe().address;
  BOOST_TEST(first.queue_pair != second.queue_pair);
  first.queue_pair = second.queue_pair;
  BOOST_TEST((first == second));
}

BOOST_AUTO_TEST_CASE(a_reserve_grows_when_it_is_used_up_and_shrinks_when_the_link_is_idle) {
  auto sender = lane_end{*near};
  auto receiver = lane_end{*far};
  const auto round = [&] {
    const auto sent = sender.send_until_refused();
    test::eventually([&] { return sender.take_events() == 0 && near->idle(); });
    BOOST_TEST(!sender.lane.can_send_frames()); // Completed sends earn no credit.
    std::size_t received = 0;
    test::eventually([&] { return (received += receiver.take_events()) == sent; });
    test::eventually([&] { return sender.take_events() == 0 && sender.lane.can_send_frames(); });
    return sent;
  };
  BOOST_TEST(round() == queue_group::reserve - 1);
  sender.lane.surrender_spare_credit();
  BOOST_TEST(sender.send_until_refused() == queue_group::reserve - 2);
  test::eventually([&] {
    receiver.take_events();
    sender.take_events();
    return sender.send_until_refused() > 4 * queue_group::reserve;
  });
}

BOOST_AUTO_TEST_CASE(
    a_whole_window_of_packets_is_under_way_unless_the_peer_is_of_the_first_release) {
  for (const auto depth : {link_depth::first(), link_depth::deepest()}) {
    relink();
    far->set_peer_depth(depth);
    auto sender = lane_end{*near};
    auto receiver = lane_end{*far};
    const auto window = runtime_options{}.window_bytes / queue_group::packet_bytes;
    const auto expected = std::min<std::size_t>(window, depth.credits);
    test::eventually([&] {
      const auto sent = sender.send_until_refused();
      BOOST_TEST_REQUIRE(sent < expected);
      for (std::size_t received = 0; received != sent || !near->idle();) {
        sender.take_events();
        received += near->idle() ? receiver.take_events() : 0;
      }
      receiver.take_events();
      sender.take_events();
      return sent >= expected * 3 / 4;
    });
  }
}

BOOST_AUTO_TEST_CASE(receives_that_go_with_a_destroyed_queue_pair_are_never_given_as_credit) {
  const auto way = must(route::from(*owner, 1, {"127.0.0.1"}));
  const auto group = must(queue_group::create(channel, 4));
  std::size_t lost = 0;
  for (; group->has_srq_share(); lost += 3) {
    // Each time, another member could take all that the group still promises.
    BOOST_TEST_REQUIRE(lost + queue_group::reserve <= 4 * queue_group::reserve);
    far = must(queue_pair::create(group, way, nullptr));
    std::ignore = must(far->prepare_to_connect(near->describe()));
    far.reset();
  }
  BOOST_TEST(lost != 0U);
}

BOOST_AUTO_TEST_CASE(two_saturated_ends_never_meet_an_unready_receiver) {
  auto ends = std::array{lane_end{*near}, lane_end{*far}};
  std::size_t sent = 0;
  std::size_t received = 0;
  test::eventually([&] {
    for (auto& each : ends) {
      sent += sent < 4000 ? each.send_until_refused() : 0;
      received += each.take_events();
    }
    return sent >= 4000 && received == sent;
  });
  BOOST_TEST(!(near->fault() || far->fault()));
}

BOOST_AUTO_TEST_CASE(a_dead_peer_ends_a_full_send_queue_in_an_error) {
  far->destroy();
  while (near->free_slots() != 0) {
    near->read(element_of(target, *into), {}, {});
  }
  BOOST_TEST(finish(*near) == errc::link_lost);
  BOOST_TEST(test::mentions(near->fault(), "retry"), near->fault().message());
}

BOOST_AUTO_TEST_CASE(the_checking_layer_objects_to_what_a_card_would_refuse) {
  near->send(std::array{element_of(std::span{target}.first(0), *into)}, 0, {});
  for (std::size_t count = 0; count < 2 * queue_group::send_slots + 1; ++count) {
    near->send({}, 0, {});
  }
  std::ignore = near->post();
  near->destroy();
  const auto found = test::strict_verbs::take_violations();
  for (const auto* each : {"an empty scatter element", "a send queue was over-posted",
                           "a completion queue could overrun"}) {
    BOOST_TEST(std::ranges::count(found, each) == 1, each);
  }
}

BOOST_AUTO_TEST_CASE(each_domain_has_a_protection_domain_of_its_own) {
  const auto secret = test::pattern({}, 64);
  const auto read_through = [&](const device& rendezvous_source) {
    return read(secret,
                must(rendezvous_source.register_memory(secret, IBV_ACCESS_REMOTE_READ))->rkey);
  };
  BOOST_TEST(read_through(*owner) == errc::none);
  BOOST_TEST((target == secret));
  BOOST_TEST(read_through(*open_first_device()) == errc::link_lost);
}

BOOST_AUTO_TEST_CASE(a_pin_is_closed_to_peers_and_a_window_is_open_until_it_is_invalidated,
                     *test::needs("memory windows")) {
  const auto secret = test::pattern({}, 8192);
  const auto pinned = must(owner->pin_memory(address_range::of(secret), true));
  const auto part = std::span{secret}.subspan(100, 64);
  const auto window = owner->allocate_window();
  const auto key =
      far->bind(*window, device::region_of(*pinned), part, IBV_ACCESS_REMOTE_READ, signalled);
  BOOST_TEST(finish(*far) == errc::none);
  BOOST_TEST(read(part, key) == errc::none);
  BOOST_TEST(std::ranges::equal(target, part));

  far->invalidate(key, signalled);
  BOOST_TEST(finish(*far) == errc::none);
  BOOST_TEST(read(part, key) == errc::link_lost);
  relink();
  BOOST_TEST(read(part, device::region_of(*pinned).rkey) == errc::link_lost);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
