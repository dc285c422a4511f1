#include "transport/protocol/frame_log.hpp"

#include <deque>

#include <boost/test/unit_test.hpp>

#include "support/environment.hpp"
#include "support/pattern.hpp"

namespace weft::detail {
namespace {

void append(frame_log& log, std::uint32_t index, std::size_t size) {
  log.append({frame_type::message, 0, {}, static_cast<std::uint32_t>(size)},
             test::pattern({0, index}, size));
}

BOOST_AUTO_TEST_SUITE(frame_logs)

BOOST_AUTO_TEST_CASE(a_reader_sees_nothing_of_a_batch_until_it_is_published) {
  auto log = frame_log{min_window_bytes};
  const auto memory = map_private(frame_log::memory_bytes(min_window_bytes));
  log.move_to(memory, min_window_bytes);
  append(log, 0, 8);
  append(log, 1, 8);
  BOOST_TEST((frame_log::read_header(memory.get()).type == frame_type::none));
  BOOST_TEST(log.publish());
  BOOST_TEST((frame_log::read_header(memory.get()).type == frame_type::message));
  BOOST_TEST((frame_log::read_header(memory.get() + 32).type == frame_type::none));
  BOOST_TEST(!log.publish());
}

BOOST_AUTO_TEST_CASE(frames_stay_whole_over_many_laps_and_changes_of_memory_and_size) {
  auto random = test::seeded_random();
  auto log = frame_log{min_window_bytes};
  auto sizes = std::deque<std::size_t>{};
  std::uint32_t written = 0;
  std::uint32_t read = 0;
  while (log.head() < 200 * min_window_bytes) {
    const auto size = test::pick(random, 0, test::pick(random, 0, 1) * 65000 + 535);
    if (log.room() >= frame_bytes(size)) {
      append(log, written++, size);
      sizes.push_back(size);
      continue;
    }
    log.publish();
    if (const auto move = test::pick(random, 0, 9); move < 2) {
      log.move_to(move == 0 ? nullptr : map_private(frame_log::memory_bytes(log.capacity())),
                  log.capacity());
    } else if (move == 2 && log.capacity() < 8 * min_window_bytes) {
      log.resize(2 * log.capacity());
    }
    const auto run = log.run(log.head());
    BOOST_TEST_REQUIRE(load<frame_header>(run.data()).size == sizes.front());
    BOOST_TEST_REQUIRE(run.size() >= frame_bytes(sizes.front()));
    BOOST_TEST_REQUIRE(test::matches(run.subspan(header_bytes, sizes.front()), {0, read++}));
    log.release(log.head() + frame_bytes(sizes.front()));
    sizes.pop_front();
  }
  BOOST_TEST(log.capacity() == 8 * min_window_bytes);
  BOOST_TEST(!log.resize(min_window_bytes));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
