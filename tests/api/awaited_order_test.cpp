// In every mode of threading, later sends and flushes stay behind operations that are awaited.

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "api/threaded_pair.hpp"

namespace weft::test {
namespace {

task<> await_into(pending<void> operation, occurrences succeeded) {
  const auto ended = co_await operation; // GCC 12.2 miscompiles it as the condition.
  if (ended) {
    succeeded.add();
  }
}

BOOST_AUTO_TEST_SUITE(awaited_order)

BOOST_DATA_TEST_CASE(a_message_and_a_flush_come_after_all_the_puts_that_wait_for_room,
                     boost::unit_test::data::make({0, 1, 2}) *
                         boost::unit_test::data::make({false, true}),
                     mode, from_the_shard) {
  constexpr std::size_t puts = 128;
  const auto source = pattern({}, 16 * smallest_window);
  auto target = byte_vector(source.size());
  const auto pair = threaded_pair{static_cast<threading>(mode), narrow_options()};
  const auto whole = must(pair.server->register_region(target, {.access = rights::all}));
  const auto all_had_landed = watched<std::optional<bool>>{};
  pair.server->on_message(spare_id, [&, all_had_landed](message /*done*/) {
    all_had_landed.set(all_had_landed.get().value_or(true) && target == source);
  });
  pause(pair.server, pair.to_client);

  const auto succeeded = occurrences{};
  const auto begun = occurrences{};
  const auto start_puts = [&] {
    const auto size = source.size() / puts;
    for (std::size_t offset = 0; offset < source.size(); offset += size) {
      const auto part = std::span{source}.subspan(offset, size);
      spawn(await_into(pair.to_server.put(part, whole.descriptor(), offset), succeeded));
    }
    begun.add();
  };
  from_the_shard ? must(pair.client->shard().post(start_puts)) : start_puts();
  pair.turn_until([&] { return begun.count() == 1; });
  // Puts past the queue's limit take none of its room, so this may be accepted behind them.
  const auto early = code_of(pair.to_server.send(spare_id, {}));
  BOOST_TEST((early == errc::would_block || early == errc::none));
  BOOST_TEST(succeeded.count() == 0U);

  pair.to_client.resume_delivery();
  const auto before_flush = watched<std::optional<std::size_t>>{};
  pair.turn_until([&] { return pair.to_server.send(spare_id, {}).has_value(); });
  pair.turn_until([&] {
    const auto flushing = pair.to_server.flush().then(
        [=](const result<>& flushed) { before_flush.set(flushed ? succeeded.count() : 0); });
    return flushing.has_value();
  });
  pair.turn_until([&] { return before_flush.get().has_value(); });
  BOOST_TEST(before_flush.get().value() == puts);
  BOOST_TEST(all_had_landed.get().value_or(false));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
