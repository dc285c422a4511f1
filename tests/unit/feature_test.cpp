// A feature is used only if both sides have it.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "unit/joined_sessions.hpp"

namespace weft::detail {
namespace {

/// Two ends that have agreed on some features, and a large message that the near end has posted.
struct agreed_sessions : joined_sessions {
  void post_with(std::uint64_t features) {
    near.talk.speak({.features = features});
    far.talk.speak({.features = features});
    auto source = large_source{scattered{const_bytes{bytes}}};
    const auto place = near.talk.out().write_rendezvous_request(
        {frame_type::message, flags_of(operation_kind::posted)}, {}, true, source);
    BOOST_TEST_REQUIRE(place.has_value());
  }

  test::byte_vector bytes = test::byte_vector(large_message_bytes);
};

const auto feature_sets = boost::unit_test::data::make<std::uint64_t>({0, feature::all});

BOOST_FIXTURE_TEST_SUITE(features, agreed_sessions)

BOOST_AUTO_TEST_CASE(both_sides_agree_on_the_common_features_and_the_newest_common_version) {
  constexpr auto of_a_later_release = std::uint64_t{1} << 40U;
  const auto ours = handshake::hello{};
  for (const auto theirs : {std::uint64_t{0}, of_a_later_release, ~std::uint64_t{0}}) {
    const auto sent = handshake::encode(handshake::hello{1, 9, theirs});
    const auto peer = std::get<handshake::hello>(test::must(handshake::decode(sent)));
    BOOST_TEST(handshake::check_compatible(ours, peer).has_value());
    for (const auto agreed : {negotiate(ours, peer), negotiate(peer, ours)}) {
      BOOST_TEST(agreed.version == newest_protocol_version);
      BOOST_TEST(agreed.features == (theirs & feature::all));
    }
  }
}

BOOST_DATA_TEST_CASE(a_receiver_may_defer_only_if_that_was_agreed, feature_sets, agreed) {
  post_with(agreed);
  settle();
  BOOST_TEST(far.may_defer.value() == (agreed != 0));
}

BOOST_DATA_TEST_CASE(a_deferral_that_was_not_agreed_costs_the_link, feature_sets, agreed) {
  post_with(agreed);
  const auto deferral = control_frame::of(frame_type::deferral, outcome_body{0, 0});
  BOOST_TEST(near.decoder->feed(deferral.whole()) == (agreed != 0));
  BOOST_TEST(near.dropped.code() == (agreed != 0 ? errc::none : errc::protocol_error));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
