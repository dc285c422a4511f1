// Measures weft with many endpoints, many senders and mixed sizes, and prints a Markdown table. The
// exit status is 1 if a target is missed. An argument keeps only the groups with it in their names.

#include <sys/resource.h>

#include <numeric>
#include <thread>

#include <fmt/core.h>

#include "bench/scale_server.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

bool all_met = true;

double seconds_since(clock::time_point start) {
  return std::chrono::duration<double>{clock::now() - start}.count();
}

void row(const std::string& name, const std::string& figure, const std::string& target, bool met) {
  fmt::print("| {} | {} | {}: {} |\n", name, figure, target, met ? "met" : "MISSED");
  std::ignore = std::fflush(stdout);
  all_met = all_met && met;
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size())));
}

/// A runtime on core 1, and its endpoints to one server.
class crowd {
public:
  crowd(const scale_server& server, transport kind)
      : server_{&server},
        self_{(pin_to(1), must(runtime::start({.transports = {kind}, .close_timeout = 0s})))} {
    self_.on_event([this](const endpoint_event& event) {
      if (event.kind == event_kind::connected || event.kind == event_kind::resumed) {
        linked.add();
      } else if (event.kind == event_kind::reset) {
        resets.add();
      }
    });
  }

  /// Gives the seconds that it took.
  double grow_to(std::size_t count) {
    const auto start = clock::now();
    while (peers.size() < count) {
      peers.push_back(must(self_.connect(server_->address())));
    }
    linked.reach(count);
    return seconds_since(start);
  }

  void send_one_each() const {
    for (const auto& peer : peers) {
      must(peer.send(scale_server::counted, pattern({})));
    }
  }

  /// The fewest, the most and the total that the server has counted.
  [[nodiscard]] std::array<std::uint64_t, 3> tallies() const {
    auto figures = std::array<std::uint64_t, 3>{};
    std::memcpy(figures.data(),
                must(peers.front().call(scale_server::tallies, {}).wait()).bytes().data(),
                sizeof figures);
    return figures;
  }

  occurrences linked;
  occurrences resets;
  std::vector<endpoint> peers;

private:
  const scale_server* server_;
  runtime self_;
};

/// The seconds of each call, one after the other, until `enough` says so.
task<std::vector<double>> time_calls(endpoint peer, std::function<bool(std::size_t)> enough) {
  auto times = std::vector<double>{};
  const auto bytes = pattern({});
  while (!enough(times.size())) {
    const auto start = clock::now();
    const auto reply = co_await peer.call(scale_server::echo, bytes);
    must(reply);
    times.push_back(seconds_since(start));
  }
  co_return times;
}

void compare_latency(const std::string& name, const crowd& many, const crowd& one) {
  const auto mean = [](const crowd& of) {
    constexpr std::size_t calls = 20'000;
    const auto times =
        spawn(time_calls(of.peers.front(), [](std::size_t done) { return done == calls; })).get();
    return std::reduce(times.begin(), times.end()) / calls;
  };
  auto ratios = std::vector<double>(21);
  std::ranges::generate(ratios, [&] { return mean(many) / mean(one); });
  const auto ratio = quantile(ratios, 0.5);
  row(name + ", against alone", fmt::format("{:.2f} times", ratio), "at most 1.2", ratio <= 1.2);
}

void many_tcp_endpoints() {
  constexpr std::size_t count = 10'000;
  const auto servers = std::array{scale_server{transport::tcp}, scale_server{transport::tcp},
                                  scale_server{transport::tcp}};
  auto one = crowd{servers[0], transport::tcp};
  auto tenth = crowd{servers[1], transport::tcp};
  auto many = crowd{servers[2], transport::tcp};
  // Seconds and bytes for each endpoint, at the end that takes more.
  const auto cost_of = [](crowd& grown, const scale_server& server, std::size_t size) {
    grown.grow_to(1);
    const auto before = std::array{usage::of(::getpid()), server.used()};
    const auto taken = grown.grow_to(size);
    grown.send_one_each();
    std::this_thread::sleep_for(2s); // For the links to find that they are idle.
    const auto bytes = std::max(usage::of(::getpid()).bytes - before[0].bytes,
                                server.used().bytes - before[1].bytes);
    return std::pair{taken / static_cast<double>(size), bytes / static_cast<double>(size)};
  };
  one.grow_to(1);
  const auto [few_s, few_bytes] = cost_of(tenth, servers[1], count / 10);
  const auto [many_s, many_bytes] = cost_of(many, servers[2], count);
  row("10,000 idle TCP endpoints, memory of each",
      fmt::format("{:.1f} KiB, and {:.1f} of 1,000", many_bytes / 1024, few_bytes / 1024),
      "under 16 KiB, and at most 1.5 times that",
      many_bytes < 16 * kib && many_bytes <= 1.5 * few_bytes);
  row("Time to connect each",
      fmt::format("{:.0f} µs, and {:.0f} of 1,000", many_s * 1e6, few_s * 1e6),
      "at most 1.5 times that", many_s <= 1.5 * few_s);

  const auto before = std::array{usage::of(::getpid()), servers[2].used()};
  std::this_thread::sleep_for(20s); // Twice the interval of the probes.
  const auto percent = std::max(usage::of(::getpid()).busy_s - before[0].busy_s,
                                servers[2].used().busy_s - before[1].busy_s) /
                       20 * 100;
  row("Their processor time", fmt::format("{:.2f}% of a core", percent), "under 5%", percent < 5);
  compare_latency("A call among them", many, one);

  const auto start = clock::now();
  for (const auto& peer : many.peers) {
    must(peer.send(scale_server::counted, pattern({})));
    peer.drop_link();
  }
  many.send_one_each();
  many.linked.reach(2 * count);
  for (const auto& peer : many.peers) {
    must(peer.flush().wait());
  }
  const auto taken = seconds_since(start);
  const bool whole =
      many.tallies() == std::array<std::uint64_t, 3>{3, 3, 3 * count} && many.resets.count() == 0;
  row("All cut at once and resumed",
      fmt::format("{:.1f} s, {}", taken, whole ? "nothing lost" : "NOT WHOLE"), "within 10 s",
      taken <= 10 && whole);
}

void many_shm_peers() {
  const auto servers = std::array{scale_server{transport::shm}, scale_server{transport::shm}};
  auto one = crowd{servers[0], transport::shm};
  auto many = crowd{servers[1], transport::shm};
  one.grow_to(1);
  many.grow_to(257);
  many.send_one_each();
  compare_latency("A call among 256 idle shm peers", many, one);
}

void flood(const endpoint& peer, clock::time_point end, const occurrences& finished) {
  const auto bytes = pattern({}, 64);
  while (peer.send(scale_server::laborious, bytes)) {
  }
  must(peer.when_writable([=](const result<>& room) {
    room&& clock::now() < end ? flood(peer, end, finished) : void(finished.add());
  }));
}

void fairness(transport kind) {
  const auto server = scale_server{kind};
  auto senders = crowd{server, kind};
  senders.grow_to(65);                                           // The first only asks.
  for (const auto& peer : std::span{senders.peers}.subspan(1)) { // So that a starved one counts.
    must(peer.deliver(scale_server::counted, pattern({})).wait());
  }
  const auto finished = occurrences{};
  const auto end = clock::now() + 3s;
  for (const auto& peer : std::span{senders.peers}.subspan(1)) {
    flood(peer, end, finished);
  }
  std::this_thread::sleep_until(end);
  const auto [fewest, most, total] = senders.tallies();
  finished.reach(64);
  const auto share = static_cast<double>(fewest) / static_cast<double>(most);
  row(fmt::format("{}, the slowest of 64 senders", to_string(kind)),
      fmt::format("{:.2f} of the fastest", share), "at least 0.5", share >= 0.5);
}

void beside_bulk(transport kind) {
  const auto server = scale_server{kind};
  auto bytes = byte_vector(1024 * mib);
  auto client = crowd{server, kind};
  client.grow_to(1);
  const auto& peer = client.peers.front();
  const auto region =
      must(region_descriptor::unpack(must(peer.call(scale_server::expose, {}).wait()).bytes()));
  auto times = std::vector<double>{};
  for (int round = 0; round < 5; ++round) {
    const auto got = outcome{};
    must(peer.get(bytes, region, 0).then(got));
    std::ranges::copy(
        spawn(time_calls(peer, [got](std::size_t /*done*/) { return got.ready(); })).get(),
        std::back_inserter(times));
    got.must_succeed();
  }
  const auto p99 = quantile(times, 0.99) * 1e3;
  row(fmt::format("{}, a call beside a 1 GiB get", to_string(kind)),
      fmt::format("p99 {:.2f} ms, of {} calls", p99, times.size()), "under 5 ms", p99 < 5);
}

/// The sending thread shares core 1 with its shard.
void from_another_thread() {
  constexpr std::uint64_t count = 20'000'000;
  const auto server = scale_server{transport::shm};
  auto client = crowd{server, transport::shm};
  client.grow_to(1);
  const auto& peer = client.peers.front();
  const auto bytes = pattern({});
  const auto start = clock::now();
  for (std::uint64_t sent = 0; sent < count; ++sent) {
    if (!peer.send(scale_server::counted, bytes)) {
      retry(peer, [&] { return peer.send(scale_server::counted, bytes); });
    }
  }
  const bool whole = client.tallies()[2] == count;
  const auto rate = count / seconds_since(start) / 1e6;
  row("shm, 8 B from a thread that is not the shard's", fmt::format("{:.1f} M/s", rate),
      "at least 5 M/s", whole && rate >= 5);
}

} // namespace
} // namespace weft::test

int main(int argc, char** argv) try {
  using namespace weft;
  using namespace weft::test;
  const auto arguments = std::span{argv, static_cast<std::size_t>(argc)};
  auto descriptors = rlimit{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  if (descriptors.rlim_max < 12'000 || ::setrlimit(RLIMIT_NOFILE, &descriptors) != 0) {
    fail("this needs 12,000 descriptors; raise `ulimit -Hn`");
  }
  const auto groups = std::to_array<std::pair<std::string_view, void (*)()>>({
      {"tcp endpoints", many_tcp_endpoints},
      {"shm peers", many_shm_peers},
      {"shm fairness", [] { fairness(transport::shm); }},
      {"tcp fairness", [] { fairness(transport::tcp); }},
      {"shm bulk", [] { beside_bulk(transport::shm); }},
      {"tcp bulk", [] { beside_bulk(transport::tcp); }},
      {"shm thread", from_another_thread},
  });
  const auto is_wanted = [&](const auto& group) {
    return arguments.size() < 2 || group.first.find(arguments[1]) != std::string_view::npos;
  };
  if (std::ranges::none_of(groups, is_wanted)) {
    fail(fmt::format("no group has {:?} in its name", std::string_view{arguments[1]}));
  }
  fmt::print("| Scale | weft | Target |\n| --- | --- | --- |\n");
  std::ignore = std::fflush(stdout);
  for (const auto& group : groups) {
    if (is_wanted(group)) {
      group.second();
    }
  }
  return all_met ? 0 : 1;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_scale: {}\n", failure.what());
  return 2;
}
