#include "base/biased_mutex.hpp"

#include <future>
#include <mutex>
#include <vector>

#include <boost/test/unit_test.hpp>

#include "support/waiting.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

struct one_biased_mutex {
  one_biased_mutex() { biased_mutex::allow_favourites(); }

  /// The pause between the read and the write loses a count if two threads are ever inside.
  void add_one() {
    const auto before = count.load(std::memory_order_relaxed);
    if (before % 16 == 0) {
      test::dawdle(1us);
    }
    count.store(before + 1, std::memory_order_relaxed);
    ++plain_count;
  }

  void add_locked(std::size_t times) {
    for (std::size_t done = 0; done < times; ++done) {
      const auto lock = std::scoped_lock{mutex};
      add_one();
    }
  }

  [[nodiscard]] bool another_thread_gets_in() {
    const auto attempt = [this] {
      return (mutex.try_lock() || mutex.try_lock_for(1ms)) && (mutex.unlock(), true);
    };
    return std::async(std::launch::async, attempt).get();
  }

  static constexpr std::size_t enough_for_favour = biased_mutex::turns_to_be_favoured + 1;

  biased_mutex mutex;
  std::atomic<std::size_t> count{0};
  std::size_t plain_count = 0; ///< For TSan, which checks that the mutex orders its accesses.
};

BOOST_FIXTURE_TEST_SUITE(biased_mutexes, one_biased_mutex)

BOOST_AUTO_TEST_CASE(a_holder_keeps_others_out_with_or_without_the_favour) {
  for (const auto turns : {std::size_t{0}, enough_for_favour, enough_for_favour}) {
    add_locked(turns);
    mutex.lock();
    BOOST_TEST(!another_thread_gets_in());
    BOOST_TEST(!another_thread_gets_in()); // The first try has ended the favour.
    mutex.unlock();
    BOOST_TEST(another_thread_gets_in());
  }
}

BOOST_AUTO_TEST_CASE(no_two_threads_are_inside_while_the_favour_changes_hands) {
  const auto rounds = test::scaled(300);
  // Each thread lets another earn the favour, and then breaks in while that one is still at work.
  auto next_round = std::atomic<std::size_t>{0};
  const auto work = [&](std::size_t first) {
    for (auto round = first; round < rounds; round += 3) {
      test::eventually([&] { return next_round == round; });
      test::eventually([&] {
        return first == 0   ? (mutex.lock(), true)
               : first == 1 ? mutex.try_lock()
                            : mutex.try_lock_for(1ms);
      });
      add_one();
      mutex.unlock();
      add_locked(2 * enough_for_favour);
      ++next_round;
      add_locked(enough_for_favour);
    }
  };
  auto second = std::async(std::launch::async, work, 1);
  auto third = std::async(std::launch::async, work, 2);
  work(0);
  second.get();
  third.get();
  BOOST_TEST(count == rounds * (3 * enough_for_favour + 1));
  BOOST_TEST(plain_count == count);
}

BOOST_AUTO_TEST_CASE(more_threads_than_can_be_favoured_still_exclude_each_other) {
  constexpr std::size_t crowd = 12;
  auto next = std::atomic<std::size_t>{0};
  auto workers = std::vector<std::future<void>>{};
  for (std::size_t index = 0; index < crowd; ++index) {
    workers.push_back(std::async(std::launch::async, [&, index] {
      test::eventually([&] { return next == index; });
      add_locked(enough_for_favour);
      ++next;
      test::eventually([&] { return next == crowd; });
      add_locked(enough_for_favour);
    }));
  }
  std::ranges::for_each(workers, [](auto& worker) { worker.get(); });
  BOOST_TEST(count == crowd * 2 * enough_for_favour);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
