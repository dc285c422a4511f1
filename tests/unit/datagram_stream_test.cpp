#include "transport/protocol/datagram_stream.hpp"

#include <boost/test/unit_test.hpp>

#include "support/pattern.hpp"

namespace weft::detail {
namespace {

struct two_streams {
  /// Fills the window, and gives the segments that go.
  std::vector<datagram_header> burst() {
    auto sent = std::vector<datagram_header>{};
    while (sender.can_write()) {
      sender.write(std::array{const_bytes{payload}});
    }
    while (const auto next = sender.poll_segment(now)) {
      sent.push_back(next->header);
    }
    return sent;
  }

  void carry(std::span<const datagram_header> segments) {
    for (const auto& each : segments) {
      delivered += receiver.handle_segment(each, payload) ? 1U : 0U;
      while (receiver.take_held()) {
        ++delivered;
      }
    }
    now += std::chrono::microseconds{100};
    BOOST_TEST(sender.handle_acknowledgement(receiver.poll_acknowledgement().value().header, now));
  }

  void open_the_window() {
    while (sender.window() < datagram_stream::max_window) {
      carry(burst());
    }
  }

  test::byte_vector payload = test::pattern({});
  datagram_stream sender{8};
  datagram_stream receiver{8};
  time_point now{};
  std::size_t delivered = 0;
};

BOOST_FIXTURE_TEST_SUITE(datagram_streams, two_streams)

BOOST_AUTO_TEST_CASE(a_loss_halves_the_window_and_only_the_lost_segment_goes_again) {
  open_the_window();
  const auto before = delivered;
  const auto sent = burst();
  carry(std::span{sent}.subspan(1));
  BOOST_TEST(delivered == before);
  BOOST_TEST(sender.window() == datagram_stream::max_window / 2);
  const auto again = burst();
  BOOST_TEST_REQUIRE(again.size() == 1U);
  BOOST_TEST(again[0].sequence == sent[0].sequence);
  carry(again);
  carry(sent);
  BOOST_TEST(delivered == before + sent.size());
  BOOST_TEST(sender.idle());
}

BOOST_AUTO_TEST_CASE(silence_shrinks_the_window_to_two_and_doubles_the_wait) {
  open_the_window();
  std::ignore = burst();
  auto last_wait = duration{};
  for (int round = 0; round < 4; ++round) {
    const auto wait = sender.deadline() - now;
    BOOST_TEST((wait >= 2 * std::exchange(last_wait, wait)));
    now += wait;
    sender.handle_time(now);
    BOOST_TEST(burst().size() == 2U);
  }
}

BOOST_AUTO_TEST_CASE(an_acknowledgement_of_what_was_never_sent_breaks_the_protocol) {
  const auto sent = static_cast<std::uint32_t>(burst().size());
  BOOST_TEST(!sender.handle_acknowledgement({.expected = sent + 1}, now));
  BOOST_TEST(sender.handle_acknowledgement({.expected = sent}, now));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
