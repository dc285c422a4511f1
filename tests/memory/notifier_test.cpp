#include <fcntl.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <future>
#include <numeric>

#include <boost/test/unit_test.hpp>

#include "memory/late_reader.hpp"
#include "support/footprint.hpp"
#include "support/node.hpp"
#include "unit/faulty_environment.hpp"
#include "unit/killing.hpp"

namespace weft::test {
namespace {

using cookies = std::vector<std::uint64_t>;

cookies drain(const unmap_queue& queue) {
  auto found = cookies{};
  while (const auto event = queue.poll()) {
    found.push_back(event->cookie);
  }
  return found;
}

cookies counting_from(std::uint64_t first, std::size_t count) {
  auto numbers = cookies(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::size_t mapping_count() {
  auto maps = std::ifstream{"/proc/self/maps"};
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>{maps}, {}, '\n'));
}

struct one_queue {
  void watch_21(const unmap_queue& on, std::uint64_t first, std::deque<pages>& mappings) const {
    for (const auto cookie : counting_from(first, 21)) {
      must(on.watch(mappings.emplace_back(8129, MAP_SHARED | MAP_ANONYMOUS).bytes(), cookie));
    }
  }

  node owner;
  unmap_queue queue = must(owner->open_unmap_queue());
};

BOOST_FIXTURE_TEST_SUITE(notifier_queues, one_queue)

BOOST_AUTO_TEST_CASE(each_of_84_mappings_on_4_queues_gives_one_event_on_its_own_queue) {
  auto queues = std::vector<unmap_queue>{};
  auto mappings = std::deque<pages>{};
  for (std::uint64_t number = 0; number < 4; ++number) {
    watch_21(queues.emplace_back(must(owner->open_unmap_queue())), 21 * number, mappings);
    BOOST_TEST(!queues.back().poll());
  }
  std::ranges::for_each(mappings, &pages::unmap);
  for (std::uint64_t number = 0; number < 4; ++number) {
    BOOST_TEST(drain(queues[number]) == counting_from(21 * number, 21));
  }
}

BOOST_AUTO_TEST_CASE(four_threads_each_watch_unmap_and_poll_their_own_21) {
  auto threads = std::vector<std::future<bool>>{};
  for (std::uint64_t number = 0; number < 4; ++number) {
    threads.push_back(std::async(std::launch::async, [this, number] {
      const auto own = must(owner->open_unmap_queue());
      auto right = true;
      for (int round = 0; round < 50; ++round) { // The threads reuse each other's addresses.
        auto mappings = std::deque<pages>{};
        watch_21(own, 21 * number, mappings);
        right = right && !own.poll();
        std::ranges::for_each(mappings, &pages::unmap);
        right = right && drain(own) == counting_from(21 * number, 21);
      }
      return right;
    }));
  }
  for (auto& thread : threads) {
    BOOST_TEST(thread.get());
  }
}

BOOST_AUTO_TEST_CASE(every_kind_of_change_to_a_part_gives_exactly_one_event) {
  const auto elsewhere = pages{page};
  const auto changes = std::vector<std::function<void(std::span<std::byte>)>>{
      [](auto part) { munmap(part.data(), page); }, pages::map_over,
      [](auto part) { madvise(part.data(), page, MADV_DONTNEED); },
      [&](auto part) {
        mremap(part.data(), page, page, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere.bytes().data());
      }};
  for (const auto& change : changes) {
    auto memory = pages{4 * page};
    const auto id = must(queue.watch(memory.bytes().subspan(100, 2 * page), 7));
    std::ranges::fill(memory.bytes(), std::byte{1});
    pages::map_over(memory.part(3));
    BOOST_TEST(!queue.poll());
    change(memory.part(2));
    BOOST_TEST((queue.poll().value().watch == id));
    memory.unmap();
    BOOST_TEST(!queue.poll());
  }
}

BOOST_AUTO_TEST_CASE(removing_a_watch_or_a_queue_leaves_others_on_its_page_armed) {
  auto memory = pages{page};
  const auto other = must(owner->open_unmap_queue());
  must(queue.watch(memory.bytes().first(10), 1));
  must(other.watch(memory.bytes().subspan(5, 10), 2));
  other.unwatch(must(other.watch(memory.bytes(), 3)));
  const auto actors = owner->actors().size();
  must(must(owner->open_unmap_queue()).watch(memory.bytes(), 4));
  eventually([&] { return owner->actors().size() == actors; });
  const auto fired = must(queue.watch(memory.bytes(), 5));
  memory.unmap();
  queue.unwatch(fired);
  BOOST_TEST(drain(queue) == cookies{1});
  BOOST_TEST(drain(other) == cookies{2});
}

BOOST_AUTO_TEST_CASE(what_cannot_be_watched_is_refused_with_its_own_error) {
  const auto memory = pages{3 * page};
  munmap(memory.part(1).data(), page);
  BOOST_TEST(code_of(queue.watch(memory.bytes(), 0)) == errc::unmapped_memory);
  pages::map_over(memory.part(1));
  BOOST_TEST(code_of(queue.watch({}, 0)) == errc::invalid_argument);
  BOOST_TEST(code_of(queue.watch({memory.bytes().data(), ~std::size_t{9}}, 0)) ==
             errc::length_overflow);
  const auto file = detail::descriptor{open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  BOOST_TEST(code_of(queue.watch(pages{page, MAP_PRIVATE, file.get()}.bytes(), 0)) ==
             errc::unsupported);
  owner.stop();
  BOOST_TEST(code_of(queue.watch(memory.bytes(), 0)) == errc::closed);
}

BOOST_AUTO_TEST_CASE(watches_that_touch_share_a_mapping_and_others_stop_at_a_quarter_of_the_limit) {
  std::size_t limit = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> limit;
  const auto memory = pages{limit * page, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE};
  constexpr std::size_t slack = 200; // For what the allocator maps meanwhile.
  const auto before = mapping_count();
  auto ids = std::vector<watch_id>{};
  for (std::size_t index = 0; index < 2000; ++index) {
    ids.push_back(must(queue.watch(memory.part(index), index)));
  }
  BOOST_TEST(mapping_count() < before + slack);

  auto added = result<watch_id>{};
  for (std::size_t index = 2001; added; index += 2) {
    ids.push_back((added = queue.watch(memory.part(index), index)).value_or(watch_id{}));
  }
  BOOST_TEST(code_of(added) == errc::limit_reached);
  for (std::size_t index = 1; index < 2000; index += 2) {
    queue.unwatch(ids[index]);
  }
  BOOST_TEST(mapping_count() > limit / 4);
  BOOST_TEST(mapping_count() < before + limit / 4 + slack);
  std::ranges::for_each(ids, [&](watch_id id) { queue.unwatch(id); });
  BOOST_TEST(mapping_count() < before + slack);
}

BOOST_AUTO_TEST_CASE(watches_and_unread_events_outlive_the_queues_actor) {
  auto memory = pages{5000 * page, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE};
  for (std::size_t index = 0; index < 5000; ++index) {
    must(queue.watch(memory.part(index), index));
  }
  pages::map_over(memory.part(0, 4999));
  kill_actor(*owner, "notifiers/watches");
  const auto pushed = watched<cookies>{};
  queue.subscribe([pushed](const batch<unmap_event>& events) {
    for (const auto& event : events.items()) {
      pushed.with([&](cookies& all) { all.push_back(event.cookie); });
    }
  });
  pushed.until([](const cookies& all) { return all.size() >= 4999; });
  kill_actor(*owner, "notifiers/watches");
  memory.unmap();
  BOOST_TEST(pushed.until([](const cookies& all) { return all.size() >= 5000; }) ==
             counting_from(0, 5000));
  eventually([&] { return owner.actor_restarts() == 2; });
}

BOOST_AUTO_TEST_CASE(the_next_batch_waits_for_the_last_and_an_unseen_one_comes_back) {
  const auto memory = pages{2 * page};
  const auto held = watched<std::vector<batch<unmap_event>>>{};
  queue.subscribe([held](auto events) { held.with([&](auto& all) { all.push_back(events); }); });
  for (std::size_t index = 0; index < 2; ++index) {
    must(queue.watch(memory.part(index), index));
    pages::map_over(memory.part(index));
    held.until([](const auto& all) { return !all.empty(); });
  }
  owner.on_shard([] {});
  BOOST_TEST(held.get().size() == 1U);
  held.set({});
  owner.on_shard([] {});
  BOOST_TEST(drain(queue) == counting_from(0, 2));
}

BOOST_AUTO_TEST_CASE(a_new_watch_does_not_get_the_event_of_the_mapping_before_it) {
  auto reader = late_reader{};
  auto plan = detail::fault_plan{};
  plan.open_watches = [&] { return detail::open_watch_queue(reader.source()); };
  const auto delayed = must(detail::start_with_faults(test_options(), plan));
  const auto own = must(delayed.open_unmap_queue());
  const auto memory = pages{page};
  must(own.watch(memory.bytes(), 1));
  const auto elsewhere = pages{3 * page};
  reader.replace_unnoticed(memory.bytes());
  auto unrelated = must(detail::open_watch_queue(reader.source()));
  BOOST_TEST(!unrelated->may_have_event(detail::address_range::of(elsewhere.part(1))));
  auto second = std::async(std::launch::async, [&] { must(own.watch(memory.bytes(), 2)); });
  const auto early = second.wait_for(std::chrono::milliseconds{20});
  reader.catch_up();
  second.get();
  BOOST_TEST((early == std::future_status::timeout));
  BOOST_TEST(drain(own) == cookies{1});
}

BOOST_FIXTURE_TEST_CASE(the_first_queue_starts_one_notifier_and_the_last_stops_it, node) {
  const auto other = node{};
  const auto before = footprint::now();
  auto first = std::optional{must((*this)->open_unmap_queue())};
  auto second = std::optional{must(other->open_unmap_queue())};
  footprint{before.descriptors + 4, before.threads + 1}.await_return();
  first.reset();
  footprint{before.descriptors + 3, before.threads + 1}.await_return();
  auto memory = pages{page};
  must(second->watch(memory.bytes(), 1));
  memory.unmap();
  BOOST_TEST(drain(*second) == cookies{1});
  second.reset();
  before.await_return();
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
