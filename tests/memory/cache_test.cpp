#include <fcntl.h>

#include <algorithm>
#include <list>

#include <boost/test/unit_test.hpp>

#include "memory/late_reader.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::test {
namespace {

using detail::address_range;

constexpr std::size_t field_pages = 64;

/// Like a device, its pins go on seeing the pages that were there when they were made.
struct recording_device final : detail::pinner {
  struct recorded_pin final : detail::pin {
    address_range range;
    std::vector<int> versions;
  };

  result<std::unique_ptr<detail::pin>> pin_memory(address_range range, bool /*writable*/) override {
    if (*pinned + range.size() > memlock) {
      return detail::fail(errc::memlock_limit);
    }
    auto made = std::make_unique<recorded_pin>();
    made->range = range;
    made->versions = versions;
    return made;
  }

  const std::atomic<std::uint64_t>* pinned = nullptr;
  std::size_t memlock = ~std::size_t{0};
  std::vector<int> versions = std::vector<int>(field_pages); ///< Of each page of the field.
};

struct cache_rig {
  explicit cache_rig(detail::cache_limits limits = {field_pages * page, 100},
                     std::shared_ptr<detail::notifier> source = {})
      : kept{must(detail::open_watch_queue(std::move(source))), limits, counters} {
    device.pinned = &counters->cache_pinned_bytes;
  }

  detail::lease acquire(std::size_t first, std::size_t count) {
    return kept.acquire(device, field.part(first, count));
  }

  [[nodiscard]] std::size_t pinned_pages() const { return counters->cache_pinned_bytes / page; }

  pages field{field_pages * page};
  recording_device device;
  std::shared_ptr<detail::memory_counters> counters = std::make_shared<detail::memory_counters>();
  detail::registration_cache kept;
};

/// The cache's rules on a plain list, in whole pages, with no leases held.
struct plain_cache {
  struct entry {
    std::size_t first;
    std::size_t end;
  };

  void change(entry changed) {
    invalidations += entries.remove_if([&](entry each) { return overlap(each, changed) > 0; });
  }

  void acquire(entry wanted, std::optional<entry> hit) {
    if (hit) {
      ++hits;
      entries.remove_if(
          [&](entry each) { return each.first == hit->first && each.end == hit->end; });
      entries.push_back(*hit);
      return;
    }
    const auto merges = [&](entry each) {
      return overlap(each, wanted) > 1 || covers(wanted, each);
    };
    auto hull = wanted;
    for (const auto each : entries) {
      hull = merges(each) ? entry{std::min(hull.first, each.first), std::max(hull.end, each.end)}
                          : hull;
    }
    if (hull.end - hull.first <= std::max(wanted.end - wanted.first, max_pages / 2)) {
      entries.remove_if(merges);
      wanted = hull;
    }
    for (entries.push_back(wanted); entries.size() > max_entries || pinned() > max_pages;) {
      entries.pop_front();
      ++evictions;
    }
  }

  [[nodiscard]] bool holds(entry wanted) const {
    return std::ranges::any_of(entries, [&](entry each) { return covers(each, wanted); });
  }

  [[nodiscard]] std::size_t pinned() const {
    std::size_t sum = 0;
    for (const auto each : entries) {
      sum += each.end - each.first;
    }
    return sum;
  }

  static bool covers(entry outer, entry inner) {
    return outer.first <= inner.first && inner.end <= outer.end;
  }

  static std::ptrdiff_t overlap(entry left, entry right) {
    return static_cast<std::ptrdiff_t>(std::min(left.end, right.end) -
                                       std::max(left.first, right.first));
  }

  std::size_t max_pages;
  std::size_t max_entries;
  std::list<entry> entries{}; ///< Least recently used first.
  std::size_t hits = 0;
  std::size_t evictions = 0;
  std::size_t invalidations = 0;
};

void replace(cache_rig& rig, plain_cache::entry part, std::size_t how) {
  const auto bytes = rig.field.part(part.first, part.end - part.first);
  if (how == 0) {
    munmap(bytes.data(), bytes.size());
  }
  if (how == 1) {
    madvise(bytes.data(), bytes.size(), MADV_DONTNEED);
  } else {
    pages::map_over(bytes);
  }
  for (auto index = part.first; index < part.end; ++index) {
    ++rig.device.versions[index];
  }
}

/// Gives the pages of the pin that the cache answered with, which must be the current ones.
plain_cache::entry acquire_checked(cache_rig& rig, plain_cache::entry part, std::size_t trim) {
  const auto bytes = rig.field.part(part.first, part.end - part.first);
  const auto held = rig.kept.acquire(rig.device, bytes.subspan(trim, bytes.size() - 2 * trim));
  BOOST_TEST_REQUIRE(static_cast<bool>(held));
  const auto& made = static_cast<const recording_device::recorded_pin&>(*held);
  BOOST_TEST_REQUIRE(made.range.contains(address_range::of(bytes)));
  const auto first = (made.range.begin - address_range::of(rig.field.bytes()).begin) / page;
  const auto pinned = plain_cache::entry{first, first + made.range.size() / page};
  for (auto index = pinned.first; index < pinned.end; ++index) {
    BOOST_TEST_REQUIRE(made.versions[index] == rig.device.versions[index]);
  }
  return pinned;
}

BOOST_FIXTURE_TEST_SUITE(cache, cache_rig)

BOOST_AUTO_TEST_CASE(it_matches_a_plain_model_under_random_map_unmap_register_and_evict) {
  auto random = seeded_random();
  for (int round = 0; round < 10; ++round) {
    auto model = plain_cache{pick(random, 8, 48), pick(random, 2, 12)};
    auto rig = cache_rig{{model.max_pages * page, model.max_entries}};
    for (int step = 0; step < 500; ++step) {
      const auto first = pick(random, 0, field_pages - 8);
      const auto part = plain_cache::entry{first, first + pick(random, 1, 8)};
      if (const auto action = pick(random, 0, 19); action < 3) {
        replace(rig, part, action);
        rig.kept.collect();
        model.change(part);
      } else {
        const auto pinned = acquire_checked(rig, part, pick(random, 0, page / 2 - 1));
        model.acquire(part, model.holds(part) ? std::optional{pinned} : std::nullopt);
      }
      BOOST_TEST_REQUIRE(rig.counters->cache_hits.value() == model.hits);
      BOOST_TEST_REQUIRE(rig.counters->cache_evictions.value() == model.evictions);
      BOOST_TEST_REQUIRE(rig.counters->cache_invalidations.value() == model.invalidations);
      BOOST_TEST_REQUIRE(rig.pinned_pages() == model.pinned());
    }
    BOOST_TEST(std::min({model.hits, model.evictions, model.invalidations}) > 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_leased_entry_is_not_evicted_and_its_pin_outlasts_its_invalidation) {
  auto rig = cache_rig{{8 * page, 100}};
  auto held = rig.acquire(0, 4);
  rig.acquire(10, 4);
  const auto other = rig.acquire(20, 4);
  BOOST_TEST(rig.counters->cache_evictions.value() == 1U);
  BOOST_TEST(rig.acquire(0, 4) == held);
  BOOST_TEST(!rig.acquire(30, 1));
  pages::map_over(rig.field.part(0));
  BOOST_TEST(!rig.acquire(0, 4));
  BOOST_TEST(rig.pinned_pages() == 8U);
  held.reset();
  BOOST_TEST(rig.pinned_pages() == 4U);
}

BOOST_AUTO_TEST_CASE(the_memlock_limit_evicts_like_a_budget_also_for_other_registrations) {
  device.memlock = 8 * page;
  for (std::size_t first = 0; first < 40; first += 5) {
    BOOST_TEST(static_cast<bool>(acquire(first, 4)));
  }
  const auto pin_pages = [&](std::size_t count) {
    return code_of(detail::registration_cache::making_room(
        [&] { return device.pin_memory(address_range::of(field.part(0, count)), true); }));
  };
  BOOST_TEST(pin_pages(4) == errc::none);
  BOOST_TEST(pinned_pages() == 4U);
  BOOST_TEST(pin_pages(9) == errc::memlock_limit);
}

BOOST_AUTO_TEST_CASE(each_device_has_its_own_entries) {
  auto other = recording_device{};
  other.pinned = device.pinned;
  BOOST_TEST(acquire(0, 4) != kept.acquire(other, field.part(0, 4)));
  kept.forget(other);
  BOOST_TEST(pinned_pages() == 4U);
}

BOOST_AUTO_TEST_CASE(memory_whose_changes_cannot_be_seen_is_not_kept) {
  const auto memfd = detail::descriptor{memfd_create("test", MFD_CLOEXEC)};
  BOOST_TEST_REQUIRE(ftruncate(memfd.get(), static_cast<off_t>(page)) == 0);
  const auto file = detail::descriptor{open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  BOOST_TEST(!kept.acquire(device, pages{page, MAP_SHARED, memfd.get()}.bytes()));
  BOOST_TEST(!kept.acquire(device, pages{page, MAP_PRIVATE, memfd.get()}.bytes()));
  BOOST_TEST(!kept.acquire(device, pages{page, MAP_PRIVATE, file.get()}.bytes()));
  BOOST_TEST(!kept.acquire(device, pages{page, MAP_SHARED | MAP_ANONYMOUS}.bytes()));
  pages::map(field.part(2).data(), page, MAP_SHARED | MAP_FIXED, memfd.get());
  BOOST_TEST(!acquire(0, 4));
  BOOST_TEST(static_cast<bool>(acquire(0, 2)));
}

BOOST_AUTO_TEST_CASE(no_entry_is_trusted_while_an_event_is_unread) {
  auto reader = late_reader{};
  auto rig = cache_rig{{8 * page, 100}, reader.source()};
  const auto old = rig.acquire(0, 4);
  reader.replace_unnoticed(rig.field.part(0, 4));
  BOOST_TEST(!rig.acquire(0, 4));
  reader.catch_up();
  const auto fresh = rig.acquire(0, 4);
  BOOST_TEST((fresh && fresh != old));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
