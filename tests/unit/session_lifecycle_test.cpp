#include "transport/protocol/session_lifecycle.hpp"

#include <boost/test/unit_test.hpp>

#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

struct two_lifecycles : joined_sessions {
  using action = session_lifecycle::action;

  static constexpr auto now = time_point{};
  static constexpr auto link_timeout = 2s;
  static constexpr auto drained = session_lifecycle::facts{true, true, true};

  static bool is(const session_lifecycle::step& step, action what, errc cause = errc::none) {
    return step.what == what && step.cause.code() == cause;
  }

  session_lifecycle::step poll_near(session_lifecycle::facts known = drained) {
    return closer.poll(near.talk, known, now);
  }
  session_lifecycle::step poll_far() { return follower.poll(far.talk, drained, now); }

  /// The near end closes, and the far end writes its own `finish`, which has yet to be carried.
  void finish_both(bool leaving = false) {
    closer.handle_close({now + 1min, leaving});
    BOOST_TEST_REQUIRE(is(poll_near(), action::send_finish));
    near.talk.out().finish(closer.is_leaving());
    settle();
    BOOST_TEST(is(poll_near(), action::wait));
    BOOST_TEST(
        is(poll_far(), action::refuse_work, leaving ? errc::peer_shutdown : errc::peer_closed));
    BOOST_TEST_REQUIRE(is(poll_far(), action::send_finish));
    far.talk.out().finish(false);
  }

  session_lifecycle closer{link_timeout};
  session_lifecycle follower{link_timeout};
};

BOOST_FIXTURE_TEST_SUITE(lifecycles, two_lifecycles)

BOOST_AUTO_TEST_CASE(a_close_sends_finish_only_after_all_that_was_accepted) {
  BOOST_TEST((is(poll_near(), action::wait) && closer.next_deadline() == never));
  closer.handle_close({});
  BOOST_TEST(is(poll_near({true, false, true}), action::wait));
  BOOST_TEST(is(poll_near(), action::send_finish));
}

BOOST_AUTO_TEST_CASE(a_session_that_never_had_a_link_closes_without_its_peer) {
  closer.handle_close({});
  BOOST_TEST(is(poll_near({false, true, true}), action::close, errc::closed));
}

BOOST_AUTO_TEST_CASE(an_orderly_close_ends_once_both_have_settled_and_the_link_has_drained) {
  BOOST_TEST(near.send(100));
  finish_both();
  settle();
  BOOST_TEST(is(poll_near({true, true, false}), action::wait));
  BOOST_TEST(is(poll_near(), action::close, errc::closed));
  BOOST_TEST(is(poll_far(), action::close, errc::peer_closed));
  BOOST_TEST(far.received.messages == 1U);
}

BOOST_AUTO_TEST_CASE(a_runtime_that_leaves_resets_its_peer_so_that_it_dials_again) {
  finish_both(true);
  settle();
  BOOST_TEST(is(poll_far(), action::reset, errc::peer_shutdown));
  follower.restart();
  BOOST_TEST(is(follower.poll(session_end{}.talk, drained, now), action::wait));
}

BOOST_AUTO_TEST_CASE(a_settled_side_lingers_for_two_link_timeouts_and_then_closes_in_order) {
  finish_both();
  while (far.carry_to(near)) {
  }
  BOOST_TEST_REQUIRE((near.talk.settled() && !near.talk.peer_settled()));
  BOOST_TEST(is(poll_near(), action::wait));
  const auto end = now + 2 * link_timeout;
  BOOST_TEST((closer.next_deadline() == end));
  BOOST_TEST(is(closer.handle_deadline(near.talk, end - 1ns), action::wait));
  BOOST_TEST(is(closer.handle_deadline(near.talk, end), action::close, errc::closed));
  BOOST_TEST(is(closer.give_up(near.talk, error{errc::link_lost}), action::close, errc::closed));
}

BOOST_AUTO_TEST_CASE(the_earliest_deadline_of_several_closes_aborts_the_session) {
  for (const auto timeout : {5s, 3s, 9s}) {
    closer.handle_close({now + timeout});
  }
  BOOST_TEST(is(closer.handle_deadline(near.talk, now + 3s - 1ns), action::wait));
  BOOST_TEST(is(closer.handle_deadline(near.talk, now + 3s), action::abort, errc::timed_out));
}

BOOST_AUTO_TEST_CASE(a_peers_abort_ends_the_session_and_says_whether_the_peer_is_leaving) {
  far.talk.announce_abort(false);
  near.talk.announce_abort(true);
  settle();
  BOOST_TEST(is(poll_near(), action::abort, errc::session_reset));
  BOOST_TEST(is(poll_far(), action::abort, errc::peer_shutdown));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
