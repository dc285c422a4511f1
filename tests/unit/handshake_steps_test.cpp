// The two sides of a handshake, joined in memory.

#include <boost/test/unit_test.hpp>

#include "base/failure.hpp"
#include "support/results.hpp"
#include "transport/protocol/accept_handshake.hpp"
#include "transport/protocol/dial_handshake.hpp"

namespace weft::detail {
namespace {

struct two_sides {
  using next = handshake_failure::action;
  using reason = handshake::reason;

  static constexpr auto both_transports =
      handshake::bit_of(transport::shm) | handshake::bit_of(transport::tcp);

  template <class Step>
  static bool fails(const Step& step, errc why, next then) {
    const auto* failure = std::get_if<handshake_failure>(&step);
    return failure != nullptr && failure->why.code() == why && failure->next == then;
  }

  /// Begins a new dial, and gives its step after the acceptor's hello.
  dial_handshake::step greet() {
    dial.emplace(dialler, dialler_table,
                 dial_handshake::terms{.own = dialler_hello,
                                       .address = "there",
                                       .channel = {},
                                       .peer_name = {},
                                       .candidates = {transport::shm, transport::tcp},
                                       .owner = owner,
                                       .new_secret = [] { return secret{}; }});
    return dial->handle(acceptor_hello);
  }

  handshake::request ask() { return std::get<dial_handshake::send_request>(greet()).request; }

  [[nodiscard]] std::optional<handshake::refusal> check(const handshake::request& asked,
                                                        bool own_dial_wins = false) const {
    return accept_handshake::check(acceptor, dialler_hello, asked, own_dial_wins);
  }

  /// Takes a new dial as far as the welcome, and gives its step after that.
  dial_handshake::step welcome(std::uint32_t transports = both_transports) {
    const auto asked = ask();
    const auto make = [&](const connection_slot& slot) { return acceptor.slot = slot, owner; };
    BOOST_TEST_REQUIRE(acceptor_table.admit(dialler_hello, asked, make).has_value());
    BOOST_TEST_REQUIRE(!check(asked));
    accept.emplace(acceptor, asked, accept_handshake::terms{});
    return dial->handle(accept->welcome(transports));
  }

  /// Proposes the current candidate to an acceptor whose NIC gives `opened`.
  dial_handshake::step propose(const result<std::string>& opened) {
    const auto step = accept->handle(dial->propose("near half"));
    BOOST_TEST(std::get<accept_handshake::open_link>(step).description == "near half");
    return dial->handle(accept->reply(opened));
  }

  handshake::hello dialler_hello{.incarnation = 1, .name = "dialler"};
  handshake::hello acceptor_hello{.incarnation = 2, .name = "acceptor"};
  shared_connection_table dialler_table{1};
  shared_connection_table acceptor_table{2};
  std::shared_ptr<void> owner = std::make_shared<int>();
  session_identity dialler;
  session_identity acceptor;
  std::optional<dial_handshake> dial;
  std::optional<accept_handshake> accept;
};

BOOST_FIXTURE_TEST_SUITE(handshake_steps, two_sides)

BOOST_AUTO_TEST_CASE(the_best_transport_that_works_at_both_ends_becomes_the_link) {
  BOOST_TEST(std::get<dial_handshake::open_link>(welcome()).kind == transport::shm);
  const auto declined = propose(fail(errc::unreachable, "another host"));
  BOOST_TEST(std::get<dial_handshake::open_link>(declined).kind == transport::tcp);
  BOOST_TEST(std::get<dial_handshake::probe_link>(propose("far half")).description == "far half");
  const auto chosen = accept->handle(handshake::commit{"this"});
  BOOST_TEST(std::get<accept_handshake::commit>(chosen).choice == "this");
  BOOST_TEST((dialler.epoch == 1 && acceptor.epoch == 1 && !dial->may_do_better()));
}

BOOST_AUTO_TEST_CASE(with_no_common_transport_a_new_session_closes_and_an_old_one_tries_again) {
  const auto step = welcome(handshake::bit_of(transport::verbs));
  BOOST_TEST_REQUIRE(fails(step, errc::transport_unavailable, next::close));
  const auto told = handshake::refusal{std::get<handshake_failure>(step).tell_peer.value()};
  BOOST_TEST(fails(accept->handle(told), errc::transport_unavailable, next::close));
  dialler.established = true;
  BOOST_TEST(fails(welcome(0), errc::transport_unavailable, next::retry));
}

BOOST_AUTO_TEST_CASE(a_failure_that_may_pass_is_tried_again) {
  std::ignore = welcome(handshake::bit_of(transport::tcp));
  BOOST_TEST(fails(propose(fail(errc::system_error)), errc::transport_unavailable, next::retry));
}

BOOST_AUTO_TEST_CASE(a_request_that_is_stale_crossed_or_for_another_session_is_refused) {
  std::ignore = welcome();
  auto asked = ask();
  BOOST_TEST(!check(asked));
  BOOST_TEST((check(asked, true).value().why == reason::crossed));
  acceptor.epoch = 7;
  const auto stale = check(asked).value();
  BOOST_TEST((stale.why == reason::stale_epoch));
  BOOST_TEST(fails(dial->handle(stale), errc::link_lost, next::retry));
  asked = ask();
  BOOST_TEST((asked.epoch == 8 && !check(asked)));

  auto unproven = asked;
  ++unproven.session_secret[0];
  BOOST_TEST((check(unproven).value().why == reason::unproven));
  asked.connection = connection_id{99};
  BOOST_TEST((check(asked).value().why == reason::unknown_session));
}

BOOST_AUTO_TEST_CASE(a_session_that_has_had_a_link_is_never_made_anew) {
  std::ignore = welcome();
  dialler.established = true;
  BOOST_TEST(ask().resuming);
  BOOST_TEST(fails(dial->handle(handshake::refusal{reason::unknown_session}), errc::session_reset,
                   next::reset));
  ++acceptor_hello.incarnation;
  BOOST_TEST(std::holds_alternative<dial_handshake::wrong_process>(greet()));
}

BOOST_AUTO_TEST_CASE(a_message_out_of_turn_costs_only_the_handshake) {
  std::ignore = welcome();
  BOOST_TEST(fails(dial->handle(acceptor_hello), errc::protocol_error, next::retry));
  BOOST_TEST(fails(dial->handle(handshake::proposal_reply{}), errc::protocol_error, next::retry));
  BOOST_TEST(fails(accept->handle(handshake::commit{}), errc::protocol_error, next::retry));
}

BOOST_AUTO_TEST_CASE(wrong_ports_repeat_a_proposal_but_leave_room_for_the_next_transport) {
  auto step = welcome();
  auto proposed = 0;
  for (; std::get<dial_handshake::open_link>(step).kind == transport::shm; ++proposed) {
    std::ignore = propose("far half");
    step = dial->handle_wrong_port(error{errc::timed_out});
  }
  BOOST_TEST(proposed == 7);
  BOOST_TEST(std::holds_alternative<dial_handshake::probe_link>(propose("far half")));
}

BOOST_AUTO_TEST_CASE(an_acceptor_hears_only_so_many_proposals) {
  std::ignore = welcome();
  auto heard = 0;
  while (heard < 100 && std::holds_alternative<accept_handshake::open_link>(
                            accept->handle(handshake::proposal{transport::tcp}))) {
    std::ignore = accept->reply(fail(errc::system_error));
    ++heard;
  }
  BOOST_TEST(heard == 8);
}

BOOST_AUTO_TEST_CASE(a_new_session_speaks_the_features_that_its_own_peer_has) {
  std::ignore = ask();
  BOOST_TEST(dialler.protocol.has(feature::deferred_messages));
  // Before there has been a link, an older release takes the peer's place.
  acceptor_hello.features = 0;
  ++acceptor_hello.incarnation;
  std::ignore = ask();
  BOOST_TEST(dialler.protocol.features == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
