// With until_buffer_free(), success means only that the buffer may be used again.

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(buffer_free, region_pair)

BOOST_AUTO_TEST_CASE(a_small_send_or_put_ends_without_the_peer_and_arrives_as_it_was) {
  pause(server, to_client);
  auto bytes = byte_vector(kib);
  const auto reuse_after = [&](label name, pending<void> operation) {
    fill(bytes, name);
    must(started{std::move(operation).until_buffer_free()}.wait());
    std::ranges::fill(bytes, untouched);
  };
  reuse_after({0, 0}, to_server.deliver(checked_id, bytes));
  reuse_after({1, 0}, to_server.post(bytes));
  reuse_after({2, 0}, to_server.send_tagged(7, bytes));
  reuse_after({3, 0}, to_server.put(bytes, remote, 0));
  const auto flushed = started{to_server.flush()};
  to_server.drop_link();
  client.await(event_kind::resumed);
  BOOST_TEST(!flushed.ready());

  to_client.resume_delivery();
  BOOST_TEST(flushed.code() == errc::none);
  BOOST_TEST(server.await_messages(1).bytes == kib);
  must(started{server->receive(bytes)}.wait());
  BOOST_TEST(matches(bytes, {1, 0}));
  must(started{server->receive_tagged({7}, bytes)}.wait());
  BOOST_TEST(matches(bytes, {2, 0}));
  BOOST_TEST(matches(at(0, kib), {3, 0}));
}

BOOST_AUTO_TEST_CASE(one_buffer_serves_a_stream_of_many_windows) {
  constexpr std::uint32_t count = 400;
  auto bytes = byte_vector(8 * kib);
  for (std::uint32_t index = 0; index < count; ++index) {
    fill(bytes, {0, index});
    must(to_server.deliver(checked_id, bytes, {.timeout = patience()}).until_buffer_free().wait());
  }
  BOOST_TEST(server.await_messages(count).messages == count);
}

BOOST_AUTO_TEST_CASE(a_later_rejection_is_an_event) {
  must(started{to_server.deliver(spare_id, {}).until_buffer_free()}.wait());
  const auto failed = client.await(event_kind::send_failed);
  BOOST_TEST((failed.cause.code() == errc::no_handler && failed.id == spare_id));
  must(started{to_server.put(pattern({}), remote, 0).until_buffer_free()}.wait());
  must(started{to_server.flush()}.wait());
  must(whole.revoke().wait());
  std::ignore = started{to_server.put(pattern({}), remote, 0).until_buffer_free()}.wait();
  BOOST_TEST(client.await(event_kind::send_failed, 2).cause.code() == errc::invalid_key);
}

BOOST_AUTO_TEST_CASE(the_callback_never_runs_inside_the_call) {
  const auto done = outcome{};
  auto ran_inside = true;
  client.on_shard([&] {
    must(to_server.deliver(checked_id, pattern({})).until_buffer_free().then(done));
    ran_inside = done.ready();
  });
  done.must_succeed();
  BOOST_TEST(!ran_inside);
}

BOOST_AUTO_TEST_CASE(a_large_send_and_other_operations_still_wait_for_the_peer) {
  server->set_large_unexpected(large_unexpected::leave_at_sender);
  const auto sent = pattern({}, 100 * kib);
  const auto sending = started{to_server.post(sent).until_buffer_free()};
  await_arrival();
  BOOST_TEST(!sending.ready());
  auto bytes = byte_vector(sent.size());
  must(started{server->receive(bytes)}.wait());
  BOOST_TEST((sending.code() == errc::none && bytes == sent));

  must(started{to_server.get(bytes, remote, 0).until_buffer_free()}.wait());
  BOOST_TEST(is_untouched(bytes));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
