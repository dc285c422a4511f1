#include <boost/test/unit_test.hpp>

#include "transport/shm/bulk_sender.hpp"
#include "transport/shm/segment.hpp"
#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

using test::kib;
using test::mib;

/// A bulk sender with one long message, and a reader that takes frames when it is told to.
struct sending_rig {
  sending_rig() {
    out.add(0, {scattered{const_bytes{source}}});
    BOOST_REQUIRE(out.handle_clear_to_send({}));
    ring.prepare();
  }

  /// Reads one reference, and checks its copy.
  void read() {
    const auto body = load<reference_body>(ring.run(ring.head()).data() + header_bytes);
    BOOST_REQUIRE((body.place.offset == read_bytes && body.slot == bounce_buffer_slot));
    BOOST_REQUIRE(std::ranges::equal(std::span{bounce_buffer}.subspan(body.source, body.size),
                                     std::span{source}.subspan(read_bytes, body.size)));
    read_bytes += body.size;
    ring.release(ring.head() + frame_bytes(sizeof body));
    sender.reclaim();
  }

  bool send() {
    return !sender.burst_is_over() && !sender.is_full() && sender.send_next() && ring.publish();
  }

  void burst() {
    for (sender.begin_burst(); send();) {
    }
  }

  session_end host;
  test::byte_vector source = test::pattern({}, 5 * mib + 3 * kib);
  test::byte_vector bounce_buffer = test::byte_vector(segment::bounce_buffer_bytes);
  bulk_out out{host};
  region_table regions{{}};
  frame_log ring{segment::side_capacity};
  descriptor socket;
  shared_slots slots{ring, socket, true};
  bulk_sender sender{out, regions, ring, bounce_buffer, slots};
  std::size_t read_bytes = 0;
};

BOOST_FIXTURE_TEST_SUITE(bulk_senders, sending_rig)

BOOST_AUTO_TEST_CASE(a_copy_is_not_overwritten_before_a_slow_peer_has_read_it) {
  while (read_bytes < source.size()) {
    burst();
    read();
  }
  BOOST_TEST(sender.idle());
}

BOOST_AUTO_TEST_CASE(a_burst_ends_even_if_the_peer_keeps_up_with_it) {
  for (sender.begin_burst(); send();) {
    read();
  }
  BOOST_TEST(read_bytes < source.size() / 2);
}

BOOST_AUTO_TEST_CASE(a_buffer_that_was_only_copied_from_is_taken_back_without_losing_the_link) {
  burst();
  BOOST_TEST(out.remove(0));
  BOOST_TEST(!host.dropped);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
