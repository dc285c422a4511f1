#include <boost/test/unit_test.hpp>

#include "transport/shm/bulk_sender.hpp"
#include "transport/shm/copy_costs.hpp"
#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

using heap_reads = bulk_sender::heap_reads;
using test::kib;
using test::mib;

/// A bulk sender with one long message, and a reader that takes frames when it is told to.
struct sending_rig {
  sending_rig() {
    out.add(0, {scattered{const_bytes{source}}});
    BOOST_REQUIRE(out.handle_clear_to_send({0, 0}));
    ring.prepare();
  }

  /// Reads up to `limit` bytes of references, and checks the copies among them.
  void read(std::size_t limit) {
    for (const auto end = read_bytes + limit; read_bytes < end && !ring.empty();) {
      const auto body = load<reference_body>(ring.run(ring.head()).data() + header_bytes);
      const auto due = std::span{source}.subspan(read_bytes, body.size);
      BOOST_REQUIRE(body.place.offset == read_bytes);
      if (body.slot == bounce_buffer_slot) {
        BOOST_REQUIRE(
            std::ranges::equal(std::span{bounce_buffer}.subspan(body.source, body.size), due));
        bounced_bytes += body.size;
      } else {
        BOOST_REQUIRE(body.source == address_range::of(due).begin);
      }
      read_bytes += body.size;
      ring.release(ring.head() + frame_bytes(sizeof body));
    }
    sender.reclaim();
  }

  void burst(heap_reads reads, int at_most = 1000) {
    sender.begin_burst();
    while (at_most-- > 0 && !sender.burst_is_over() && sender.send_chunk(reads)) {
      ring.publish();
    }
  }

  /// Gives the share of the message that was bounced.
  double run(heap_reads reads, std::size_t read_each_turn) {
    while (read_bytes < source.size()) {
      burst(reads);
      read(read_each_turn);
    }
    return static_cast<double>(bounced_bytes) / static_cast<double>(source.size());
  }

  session_end host;
  test::byte_vector source = test::pattern({}, 20 * mib + 32 * kib);
  test::byte_vector bounce_buffer = test::byte_vector(segment::bounce_buffer_bytes);
  bulk_out out{host};
  region_table regions{{}};
  frame_log ring{segment::side_capacity};
  descriptor socket;
  bulk_sender sender{out, regions, ring, bounce_buffer, socket};
  std::size_t read_bytes = 0;
  std::size_t bounced_bytes = 0;
};

BOOST_FIXTURE_TEST_SUITE(lenders, sending_rig)

BOOST_AUTO_TEST_CASE(a_copy_is_not_overwritten_before_a_slow_peer_has_read_it) {
  BOOST_TEST(run(heap_reads::forbidden, 1) == 1.0);
}

BOOST_AUTO_TEST_CASE(a_peer_with_work_in_hand_gets_copies_and_now_and_then_a_reference) {
  const auto share = run(heap_reads::slower, 1);
  BOOST_TEST(share > 0.85);
  BOOST_TEST(bounced_bytes < source.size() - 2 * mib); // The first burst alone refers to that much.
}

BOOST_AUTO_TEST_CASE(a_peer_that_runs_dry_is_not_kept_waiting_for_copies) {
  BOOST_TEST(run(heap_reads::slower, source.size()) == 0.0);
}

BOOST_AUTO_TEST_CASE(a_peer_that_avoids_the_bounce_buffer_gets_only_trials_of_it) {
  const auto share = run(heap_reads::quicker, 1);
  BOOST_TEST(share > 0.0);
  BOOST_TEST(share < 0.01);
}

BOOST_AUTO_TEST_CASE(a_burst_ends_even_if_the_peer_keeps_up_with_it) {
  for (sender.begin_burst(); !sender.burst_is_over() && sender.send_chunk(heap_reads::quicker);) {
    ring.publish();
    read(1);
  }
  BOOST_TEST(read_bytes < source.size() / 2);
}

BOOST_AUTO_TEST_CASE(a_buffer_that_was_only_copied_from_is_taken_back_without_losing_the_link) {
  burst(heap_reads::forbidden);
  BOOST_TEST(out.remove(0));
  BOOST_TEST(!host.dropped);
}

BOOST_AUTO_TEST_CASE(reading_a_copy_does_not_give_back_a_reference_behind_it) {
  burst(heap_reads::forbidden, 1);
  burst(heap_reads::quicker, 1);
  read(1);
  BOOST_TEST(out.remove(0));
  BOOST_TEST(host.dropped.code() == errc::link_lost);
}

BOOST_AUTO_TEST_CASE(the_choice_follows_the_costs_and_not_one_stall) {
  using namespace std::chrono_literals;
  auto costs = copy_costs{};
  costs.from_process(mib, 100us);
  costs.from_bounce_buffer(segment::bounce_buffer_bytes, 10ms);
  BOOST_TEST(!costs.bounce_buffer_is_slower());
  costs.from_bounce_buffer(64 * kib, 3us);
  costs.from_bounce_buffer(64 * kib, 10ms);
  BOOST_TEST(!costs.bounce_buffer_is_slower());
  for (int count = 0; count < 4; ++count) {
    costs.from_bounce_buffer(64 * kib, 30us);
  }
  BOOST_TEST(costs.bounce_buffer_is_slower());
  costs.from_bounce_buffer(64 * kib, 2us);
  BOOST_TEST(!costs.bounce_buffer_is_slower());
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
