#include "runtime/shard/mailbox.hpp"

#include <vector>

#include <boost/test/unit_test.hpp>

namespace weft::detail {
namespace {

struct one_mailbox {
  struct numbered {
    int value;
  };
  struct doorbell {};
  using address = mailbox<numbered, doorbell>;
  using values = std::vector<int>;

  static constexpr int rung = -1;

  /// What the last life had not taken is lost with it.
  void begin_life() {
    box.detach();
    arrived.clear();
    takers.clear();
    box.attach([this](address::message sent, std::function<void()> taken) {
      const auto* number = std::get_if<numbered>(&sent);
      arrived.push_back(number != nullptr ? number->value : rung);
      takers.push_back(std::move(taken));
    });
  }

  address box;
  values arrived;
  std::vector<std::function<void()>> takers;
};

BOOST_FIXTURE_TEST_SUITE(mailboxes, one_mailbox)

BOOST_AUTO_TEST_CASE(the_next_life_gets_what_the_last_had_not_taken_in_order) {
  begin_life();
  box.send(numbered{1});
  box.send(numbered{2});
  takers.front()();
  box.detach();
  box.send(numbered{3});
  BOOST_TEST(arrived == (values{1, 2}));
  begin_life();
  BOOST_TEST(arrived == (values{2, 3}));
}

BOOST_AUTO_TEST_CASE(a_doorbell_rings_once_until_it_is_taken_and_outlives_the_actor) {
  begin_life();
  box.send(doorbell{});
  box.send(doorbell{});
  BOOST_TEST(arrived == values{rung});
  begin_life();
  BOOST_TEST_REQUIRE(arrived == values{rung});
  takers.front()();
  box.send(doorbell{});
  BOOST_TEST(arrived == (values{rung, rung}));
}

BOOST_AUTO_TEST_CASE(a_closed_mailbox_keeps_nothing) {
  box.send(numbered{1});
  BOOST_TEST(box.count_untaken<numbered>() == 1U);
  box.close();
  box.send(numbered{2});
  BOOST_TEST(box.count_untaken<numbered>() == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
