// Measures the registration cache. The rows that need RDMA are left out where there is no device.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>

#include <fmt/core.h>

#include "memory/pages.hpp"
#include "memory/transfers.hpp"
#include "memreg/registration_cache.hpp"
#include "transport/verbs/device.hpp"

namespace {

// The linker sends weft's calls here. These are all that it makes to register or to watch memory.
std::atomic<std::size_t> registration_calls{0};

} // namespace

#define WEFT_COUNTED(type, name, parameters, arguments) \
  extern "C" type __real_##name parameters;             \
  extern "C" type __wrap_##name parameters {            \
    ++registration_calls;                               \
    return __real_##name arguments;                     \
  }

WEFT_COUNTED(ibv_mr*, ibv_reg_mr_iova2,
             (ibv_pd * domain, void* start, std::size_t size, std::uint64_t iova, unsigned access),
             (domain, start, size, iova, access))
WEFT_COUNTED(int, ibv_dereg_mr, (ibv_mr * region), (region))
WEFT_COUNTED(int, ioctl, (int file, unsigned long request, void* data), (file, request, data))
WEFT_COUNTED(int, msync, (void* start, std::size_t size, int flags), (start, size, flags))

namespace weft::test {
namespace {

/// A hit never reaches the device, so one that does nothing serves where there is no RDMA.
struct absent_device final : detail::pinner {
  result<std::unique_ptr<detail::pin>> pin_memory(detail::address_range /*range*/,
                                                  bool /*writable*/) override {
    return std::make_unique<detail::pin>();
  }
};

struct bench_cache {
  std::shared_ptr<detail::memory_counters> counters = std::make_shared<detail::memory_counters>();
  detail::registration_cache cache{must(detail::open_watch_queue()), {1024 * mib, 16384}, counters};
};

template <class Step>
double nanoseconds_each(std::size_t count, const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < count; ++index) {
    step(index);
  }
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::nano>{elapsed}.count() / static_cast<double>(count);
}

double median(std::vector<double> figures) {
  std::ranges::sort(figures);
  return figures.at(figures.size() / 2);
}

bool report(const std::string& row, const std::string& figure, const char* target, bool met) {
  fmt::print("| {} | {} | {}: {} |\n", row, figure, target, met ? "met" : "MISSED");
  return met;
}

bool measure_hits() {
  constexpr std::size_t entries = 10'000;
  constexpr std::size_t hits = 200'000;
  auto device = absent_device{};
  auto bench = bench_cache{};
  const auto memory = pages{entries * 64 * kib, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE};
  const auto acquire = [&](std::size_t index) { // A stride that visits all, in no useful order.
    const auto buffer = memory.bytes().subspan(index * 6151 % entries * 64 * kib, 64 * kib);
    std::ignore = bench.cache.acquire(device, buffer);
  };
  for (std::size_t index = 0; index < entries; ++index) {
    std::ignore = bench.cache.acquire(device, memory.bytes().subspan(index * 64 * kib, 64 * kib));
  }
  auto figures = std::vector<double>(9);
  std::ranges::generate(figures, [&] { return nanoseconds_each(hits, acquire); });
  if (bench.counters->cache_hits.value() != figures.size() * hits) {
    fail("not every lookup was a hit");
  }
  return report("A safe hit among 10,000 entries", fmt::format("{:.0f} ns", median(figures)),
                "under 600 ns", median(figures) < 600);
}

bool compare_with_registering(detail::device& device) {
  auto bench = bench_cache{};
  const auto memory = pages{mib};
  std::ignore = bench.cache.acquire(device, memory.bytes());
  auto hits = std::vector<double>{};
  auto registrations = std::vector<double>{};
  auto ratios = std::vector<double>{};
  for (int pair = 0; pair < 9; ++pair) {
    hits.push_back(nanoseconds_each(
        2000, [&](std::size_t) { std::ignore = bench.cache.acquire(device, memory.bytes()); }));
    auto held = std::vector<detail::registration>{}; // Deregistered after the clock has stopped.
    registrations.push_back(nanoseconds_each(4, [&](std::size_t) {
      held.push_back(must(device.register_memory(memory.bytes(), IBV_ACCESS_LOCAL_WRITE)));
    }));
    ratios.push_back(registrations.back() / hits.back());
  }
  if (bench.counters->cache_misses.value() != 1) {
    fail("not every lookup was a hit");
  }
  return report("Registering 1 MiB, against a hit",
                fmt::format("{:.0f} µs, {:.1f} µs: {:.0f} times", median(registrations) / 1000,
                            median(hits) / 1000, median(ratios)),
                "at least 10", median(ratios) >= 10);
}

bool count_calls() {
  const auto options = runtime_options{.transports = {transport::verbs}};
  const auto sender = node{options};
  const auto receiver = node{options};
  auto link = transfers{sender, receiver};
  const auto calls_for = [&](std::span<std::byte> source, std::span<std::byte> target) {
    const auto before = registration_calls.load();
    for (int count = 0; count < 100; ++count) {
      if (!link.arrives(source, target)) {
        fail("a transfer was damaged");
      }
    }
    return registration_calls - before;
  };
  const auto source = pages{mib};
  const auto target = pages{mib};
  const auto implicit = calls_for(source.bytes(), target.bytes());
  const auto from = must(sender->register_region(source.bytes()));
  const auto into = must(receiver->register_region(target.bytes()));
  const auto between_regions = calls_for(from.bytes(), into.bytes());
  return report("System calls for registration in 100 transfers of 1 MiB",
                fmt::format("{} between regions, {} through the cache", between_regions, implicit),
                "none between regions", between_regions == 0 && implicit != 0);
}

} // namespace
} // namespace weft::test

int main() try {
  using namespace weft::test;
  fmt::print("| | Figure | Target |\n|---|---|---|\n");
  const auto listed = weft::detail::device_list{};
  const auto device = listed.devices().empty()
                          ? nullptr
                          : must(weft::detail::device::open(listed.devices().front()));
  const bool emulated = device && device->port_name(1).starts_with("rxe");
  auto met = emulated || measure_hits(); // A time means nothing on an emulated processor.
  if (device) {
    setenv("WEFT_TEST_TRANSPORT", "verbs", 1); // NOLINT(concurrency-mt-unsafe): no thread yet.
    met = compare_with_registering(*device) && met;
    met = count_calls() && met;
  }
  return met ? 0 : 1;
} catch (const std::exception& failure) {
  fmt::print(stderr, "error: {}\n", failure.what());
  return 1;
}
