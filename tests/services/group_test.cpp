#include <boost/test/unit_test.hpp>

#include "services/rig.hpp"

namespace weft::test {
namespace {

struct audience {
  audience() {
    for (std::size_t index = 0; index < members.size(); ++index) {
      peers.at(index) = sender.connect(members.at(index).listen());
    }
  }

  [[nodiscard]] group gather(group_options options) const {
    options.on_evicted = [all = evicted](const endpoint& /*member*/, const error& why) {
      all.with([&](auto& list) { list.push_back(why.code()); });
    };
    auto made = group{*sender, std::move(options)};
    for (const auto& each : peers) {
      made.add(each);
    }
    return made;
  }

  /// Pauses the first member, and gives its endpoint.
  [[nodiscard]] endpoint stall() const {
    auto back = members[0].await(event_kind::connected).endpoint;
    pause(members[0], back);
    return back;
  }

  static task<> send_many(group all, std::uint32_t first, std::uint32_t end) {
    for (auto index = first; index < end; ++index) {
      const auto bytes = pattern({0, index}, index % 10 == 9 ? 100 * kib : kib);
      must(co_await all.send(checked_id, bytes));
    }
  }

  node sender;
  std::array<node, 3> members;
  std::array<endpoint, 3> peers;
  watched<std::vector<errc>> evicted;
};

BOOST_FIXTURE_TEST_SUITE(groups, audience)

BOOST_AUTO_TEST_CASE(every_member_gets_every_message_from_the_one_buffer) {
  const auto all = gather({.max_backlog_bytes = 256 * kib, .patience = patience()});
  finish(send_many(all, 0, 1000));
  must(all.flush().wait());
  const auto back = stall();
  const auto kept = std::make_shared<byte_vector>(pattern({0, 1000}, mib));
  auto shared = buffer<const std::byte>{*kept};
  shared.owner = kept;
  must(all.send(checked_id, std::exchange(shared, {})).wait());
  auto flushed = launch(all.flush());
  members[1].await_messages(1001);
  BOOST_TEST(kept.use_count() > 1); // It was not copied.
  BOOST_TEST(!is_ready(flushed));
  back.resume_delivery();
  must(flushed.get());
  for (const auto& each : members) {
    BOOST_TEST(each.await_messages(1001).messages == 1001U);
  }
  eventually([&] { return kept.use_count() == 1; });
}

BOOST_AUTO_TEST_CASE(a_slow_member_is_evicted_and_so_is_one_that_has_gone) {
  const auto all = gather({.max_backlog_bytes = mib, .patience = stretched(300ms)});
  std::ignore = stall();
  finish(send_many(all, 0, 300));
  BOOST_TEST(evicted.get() == std::vector{errc::limit_reached});
  members[1].await_messages(300);
  members[1].stop();
  finish(send_many(all, 300, 310));
  must(all.flush().wait());
  evicted.until([](const auto& list) { return list.size() == 2; });
  BOOST_TEST((all.members() == std::vector{peers[2]}));
  members[2].await_messages(310);
  peers[0].close(0s);
}

BOOST_AUTO_TEST_CASE(a_member_that_is_skipped_is_told_how_much_it_missed) {
  const auto missed = watched<std::uint64_t>{};
  const auto all =
      gather({.max_backlog_bytes = mib,
              .patience = stretched(300ms),
              .policy = slow_member::skip,
              .on_gap = [=](const endpoint& /*first*/, auto count) { missed.set(count); }});
  const auto back = stall();
  finish(send_many(all, 0, 300));
  back.resume_delivery();
  const auto count = missed.until([](auto so_far) { return so_far != 0; });
  must(all.flush().wait());
  BOOST_TEST(members[0].await_messages(1).messages + count == 300U);
  members[1].await_messages(300);
  BOOST_TEST(all.members().size() == 3U);
}

BOOST_AUTO_TEST_CASE(a_group_that_waits_holds_its_sends_in_order) {
  const auto all = gather({.max_backlog_bytes = mib, .patience = 0s, .policy = slow_member::wait});
  const auto back = stall();
  must(all.send(checked_id, pattern({}, mib)).wait());
  BOOST_TEST(code_of(all.send(spare_id, {}, {.timeout = 20ms}).wait()) == errc::timed_out);
  auto sending = spawn(send_many(all, 1, 100));
  BOOST_TEST(!is_ready(sending));
  back.resume_delivery();
  sending.get();
  must(all.flush().wait());
  members[0].await_messages(100);
  BOOST_TEST(evicted.get().empty());
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
