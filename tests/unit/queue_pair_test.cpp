#include "transport/verbs/queue_pair.hpp"

#include <boost/test/unit_test.hpp>

#include "support/pattern.hpp"
#include "support/waiting.hpp"

namespace weft::detail {
namespace {

using test::must;

struct two_queue_pairs {
  two_queue_pairs() {
    must(near->connect(far->describe()));
    must(far->connect(near->describe()));
  }

  [[nodiscard]] std::unique_ptr<queue_pair> create() const {
    return must(queue_pair::create(owner, must(owner->find_route(1, {"127.0.0.1"})), 4096));
  }

  std::shared_ptr<device> owner = must(device::open_all()).front();
  std::unique_ptr<queue_pair> near = create();
  std::unique_ptr<queue_pair> far = create();
};

std::size_t send_until_refused(queue_pair& from) {
  std::size_t sent = 0;
  for (; from.can_send(); ++sent) {
    must(from.send(packet_kind::frames, test::pattern({})));
  }
  return sent;
}

/// Takes what has completed, and gives the number of packets with frames among it.
std::size_t take_events(queue_pair& pair) {
  std::size_t packets = 0;
  while (const auto event = must(pair.next_event())) {
    if (event->what == queue_pair::event::type::received) {
      packets += event->kind == packet_kind::frames ? 1U : 0U;
      must(pair.recycle());
    }
  }
  must(pair.return_credit());
  return packets;
}

result<std::optional<queue_pair::event>> await_event(queue_pair& pair) {
  auto event = pair.next_event();
  test::eventually([&] { return !event || *event || !(event = pair.next_event()); });
  return event;
}

BOOST_FIXTURE_TEST_SUITE(queue_pairs, two_queue_pairs)

BOOST_AUTO_TEST_CASE(two_on_one_port_differ_only_in_their_number) {
  auto first = near->describe().address;
  const auto second = far->describe().address;
  BOOST_TEST(first.queue_pair != second.queue_pair);
  first.queue_pair = second.queue_pair;
  BOOST_TEST((first == second));
}

BOOST_AUTO_TEST_CASE(completed_sends_earn_no_credit_until_the_peer_has_posted_receives_again) {
  const auto sent = send_until_refused(*near);
  test::eventually([&] { return take_events(*near) == 0 && near->idle(); });
  BOOST_TEST(!near->can_send());
  std::size_t received = 0;
  test::eventually([&] { return (received += take_events(*far)) == sent; });
  test::eventually([&] { return take_events(*near) == 0 && near->can_send(); });
}

BOOST_AUTO_TEST_CASE(two_saturated_ends_never_meet_an_unready_receiver) {
  // It would be an error at once, since the queue pairs retry none.
  std::size_t sent = 0;
  std::size_t received = 0;
  test::eventually([&] {
    if (sent < 4000) {
      sent += send_until_refused(*near) + send_until_refused(*far);
    }
    received += take_events(*near) + take_events(*far);
    return sent >= 4000 && received == sent;
  });
  BOOST_TEST(received == sent);
}

BOOST_AUTO_TEST_CASE(reads_stop_at_the_send_queues_size_and_a_dead_peer_ends_them_in_an_error) {
  auto bytes = test::byte_vector(64);
  const auto region = must(owner->register_memory(bytes, IBV_ACCESS_LOCAL_WRITE));
  far->destroy();
  std::size_t posted = 0;
  for (; near->can_read(); ++posted) {
    must(near->read(bytes, *region, 0, 0));
  }
  BOOST_TEST(posted == 64U);
  BOOST_TEST(!near->can_send());
  auto ending = error{};
  test::eventually([&] { return static_cast<bool>(ending = test::error_of(near->next_event())); });
  BOOST_TEST(test::mentions(ending, "retry"), ending.message());
  near->destroy();
}

BOOST_AUTO_TEST_CASE(each_domain_has_a_protection_domain_of_its_own) {
  auto secret = test::pattern({}, 64);
  auto target = test::byte_vector(64);
  const auto into = must(owner->register_memory(target, IBV_ACCESS_LOCAL_WRITE));
  const auto read_through = [&](const device& exposer) {
    const auto region = must(exposer.register_memory(secret, IBV_ACCESS_REMOTE_READ));
    must(near->read(target, *into, reinterpret_cast<std::uintptr_t>(secret.data()), region->rkey));
    return test::code_of(await_event(*near));
  };
  BOOST_TEST(read_through(*owner) == errc::none);
  BOOST_TEST((target == secret));
  BOOST_TEST(read_through(*must(device::open_all()).front()) == errc::link_lost);
}

BOOST_AUTO_TEST_CASE(a_pin_is_closed_to_peers_and_a_window_is_open_until_it_is_invalidated) {
  auto secret = test::pattern({}, 8192);
  auto target = test::byte_vector(64);
  const auto pinned = must(owner->pin_memory(address_range::of(secret), true));
  const auto into = must(owner->register_memory(target, IBV_ACCESS_LOCAL_WRITE));
  const auto part = std::span{secret}.subspan(100, 64);
  const auto read_with = [&](queue_pair& reader, std::uint32_t key) {
    must(reader.read(target, *into, address_range::of(part).begin, key));
    return test::code_of(await_event(reader));
  };

  const auto window = owner->allocate_window();
  must(far->bind(*window, device::region_of(*pinned), part));
  must(await_event(*far));
  BOOST_TEST(read_with(*near, window->rkey) == errc::none);
  BOOST_TEST(std::ranges::equal(target, part));
  must(near->send_invalidation(window->rkey));
  must(await_event(*near));
  BOOST_TEST(must(await_event(*far)).value().invalidated.value() == window->rkey);
  BOOST_TEST(read_with(*near, window->rkey) == errc::link_lost);

  const auto others = std::array{create(), create()};
  must(others[0]->connect(others[1]->describe()));
  must(others[1]->connect(others[0]->describe()));
  BOOST_TEST(read_with(*others[0], device::region_of(*pinned).rkey) == errc::link_lost);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
