// Messages that are read in their sender's region.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

/// A server that borrows every message to spare_id, and a client with a slice to lend.
struct lending_pair : connected_pair {
  explicit lending_pair(const runtime_options& options = test_options()) : connected_pair{options} {
    borrow_at(server);
    fill(slice.bytes(), {});
  }

  void borrow_at(const node& holder) const {
    holder->on_message(spare_id, [kept = held](message lent) {
      kept.with([&](std::vector<loan>& loans) { loans.push_back(lent.borrow()); });
    });
  }

  [[nodiscard]] loan await_loan(std::size_t count = 1) const {
    return held.until([=](const auto& loans) { return loans.size() >= count; }).back();
  }

  /// Shows that the lender would have heard by now, if the server had given the slice back.
  void round_trip() const {
    BOOST_TEST(code_of(to_server.call(message_id{99}, {}).wait()) == errc::no_handler);
  }

  watched<std::vector<loan>> held;
  region pool = must(client->allocate_region(2 * mib, {rights::remote_read}));
  region_slice slice = must(pool.slice(4096, mib));
};

BOOST_FIXTURE_TEST_SUITE(loans, lending_pair)

BOOST_DATA_TEST_CASE(a_loan_is_a_message_in_its_place_among_others,
                     boost::unit_test::data::make<std::size_t>({8, large_message_bytes,
                                                                300 * kib}) *
                         boost::unit_test::data::make({false, true}),
                     size, mappable) {
  const auto from = mappable ? pool : must(client->allocate_region(2 * mib));
  for (std::uint32_t index = 0; index < 12; index += 2) {
    const auto next = must(from.allocate(size));
    fill(next.bytes(), {0, index});
    std::ignore = started{to_server.lend(checked_id, next)};
    std::ignore = started{
        to_server.deliver(checked_id, pattern({0, index + 1}, index % 4 == 0 ? 8 : 70 * kib))};
    if (index == 6) {
      to_server.drop_link();
    }
  }
  BOOST_TEST(server.await_messages(12).messages == 12U);
  flush(to_server);
  BOOST_TEST(from.allocate(2 * mib).has_value());
  BOOST_TEST(code_of(to_server.lend(message_id{99}, slice).wait()) == errc::no_handler);
}

BOOST_AUTO_TEST_CASE(the_same_program_borrows_and_gives_back_on_every_link) {
  const auto lending = started{to_server.lend(spare_id, slice)};
  {
    const auto borrowed = await_loan();
    BOOST_TEST(
        (matches(borrowed.bytes(), {}) && borrowed.bytes().size() == mib && borrowed.is_intact()));
    BOOST_TEST(borrowed.is_in_place() == (transport_under_test() == transport::shm));
  }
  held.set({});
  BOOST_TEST(lending.code() == errc::none);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(loans_in_place, lending_pair)

BOOST_AUTO_TEST_CASE(a_held_loan_holds_up_only_its_completion_and_survives_its_link) {
  const auto lending = started{to_server.lend(spare_id, slice)};
  const auto flushing = started{to_server.flush()};
  std::ignore = await_loan();
  to_server.drop_link();
  client.await(event_kind::resumed);
  BOOST_TEST(!deliver(to_server, checked_id, pattern({}, mib)));
  BOOST_TEST((!lending.ready() && !flushing.ready()));
  BOOST_TEST((matches(await_loan().bytes(), {}) && await_loan().is_intact()));
  held.set({});
  BOOST_TEST((lending.code() == errc::none && flushing.code() == errc::none));
}

BOOST_AUTO_TEST_CASE(several_receivers_hold_one_slice_which_is_free_after_the_last) {
  const auto other = node{};
  borrow_at(other);
  const auto to_other = client.connect(other.listen());
  auto all = must(pool.allocate(2 * mib));
  const auto first = started{to_server.lend(spare_id, all)};
  std::ignore = await_loan();
  const auto second = started{to_other.lend(spare_id, std::exchange(all, {}))};
  BOOST_TEST(await_loan(2).is_in_place());
  held.with([](auto& loans) { loans.erase(loans.begin()); });
  BOOST_TEST(first.code() == errc::none);
  BOOST_TEST((!second.ready() && await_loan().is_intact()));
  BOOST_TEST(code_of(pool.allocate(1)) == errc::limit_reached);
  held.set({});
  BOOST_TEST(second.code() == errc::none);
  eventually([&] { return pool.allocate(2 * mib).has_value(); });
}

BOOST_DATA_TEST_CASE(a_holder_can_tell_that_the_lender_has_taken_the_slice_back,
                     boost::unit_test::data::make({"cancel", "close", "stop"}), how) {
  const auto stop = std::stop_source{};
  const auto lending = started{to_server.lend(spare_id, slice, {.stop = stop.get_token()})};
  const auto borrowed = await_loan();
  round_trip();
  if (how == std::string{"cancel"}) {
    stop.request_stop();
  } else if (how == std::string{"close"}) {
    to_server.close(duration{});
  } else {
    server->drain(duration{});
    server.stop();
  }
  BOOST_TEST(lending.code() == errc::outcome_unknown);
  BOOST_TEST(!borrowed.is_intact());
  BOOST_TEST(matches(borrowed.bytes(), {})); // They are still mapped.
}

BOOST_AUTO_TEST_CASE(a_loan_that_is_taken_back_before_its_turn_is_not_delivered) {
  pause(server, to_client);
  const auto stop = std::stop_source{};
  const auto lending = started{to_server.lend(spare_id, slice, {.stop = stop.get_token()})};
  std::ignore = to_client.deliver(message_id{99}, {}).wait();
  stop.request_stop();
  BOOST_TEST(error_of(lending.wait()).cause() == errc::cancelled);
  to_client.resume_delivery();
  BOOST_TEST(!deliver(to_server, checked_id, pattern({})));
  BOOST_TEST(held.get().empty());
  BOOST_TEST(client.count(event_kind::degraded) == 0U);
}

BOOST_AUTO_TEST_CASE(a_handler_that_borrows_and_throws_fails_the_loan_once_that_is_given_back) {
  server->on_message(spare_id, [kept = held](message lent) {
    kept.set({lent.borrow()});
    throw std::runtime_error{"no"};
  });
  const auto lending = started{to_server.lend(spare_id, slice)};
  server.await(event_kind::delivery_failed);
  round_trip();
  BOOST_TEST(!lending.ready());
  held.set({});
  BOOST_TEST(lending.code() == errc::handler_failed);
}

BOOST_AUTO_TEST_CASE(past_the_most_loans_of_a_region_a_message_is_copied) {
  constexpr std::size_t most = 8184;
  const auto small = must(pool.slice(0, large_message_bytes));
  for (std::size_t count = 0; count <= most; ++count) {
    retry(to_server, [&] { return to_server.lend(spare_id, small).submit(); });
  }
  BOOST_TEST(!await_loan(most + 1).is_in_place());
  BOOST_TEST(held.get().at(most - 1).is_in_place());
  held.set({});
  flush(to_server);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
