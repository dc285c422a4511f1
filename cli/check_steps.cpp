#include "check_steps.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include <fmt/core.h>

#include "bench_client.hpp"
#include "failure.hpp"
#include "units.hpp"

namespace weft::cli {
namespace {

using namespace std::chrono_literals;
using verdict = check_step::verdict;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;
constexpr auto bug_remedy =
    "this may be a fault of the card, its driver or weft: report it with "
    "the output of --json, and try rdma.relaxed_ordering = false";

constexpr auto memlock_remedy =
    "let both ends pin more memory: `ulimit -l unlimited`, systemd's LimitMEMLOCK=infinity, or "
    "Docker's --ulimit memlock=-1";

struct operation_step {
  const char* name;
  bench::plan plan;
};

// Each but the first is large enough to be moved by the card itself, where it can be.
constexpr auto operation_steps = std::to_array<operation_step>({
    {"messages", {.test = bench_test::stream, .size = 3 * kib, .verify = true}},
    {"large messages", {.test = bench_test::stream, .size = mib, .verify = true}},
    {"loans", {.test = bench_test::stream, .size = 256 * kib, .verify = true, .lend = true}},
    {"tagged messages", {.test = bench_test::tagged, .size = 100 * kib, .verify = true}},
    {"calls", {.test = bench_test::call, .size = 100 * kib, .verify = true}},
    {"puts", {.test = bench_test::put, .size = mib, .verify = true}},
    {"gets", {.test = bench_test::get, .size = mib, .verify = true}},
    {"transfers", {.test = bench_test::get, .size = 4 * kib, .verify = true, .ranges = 64}},
    {"atomics", {.test = bench_test::atomic, .size = 8, .verify = true}},
});

class path_check {
public:
  path_check(const runtime_options& options, const std::string& address, const check_path& path)
      : options_{options}, address_{address}, path_{path} {}

  /// Turns what `body` throws into a failed step.
  template <class Body>
  [[nodiscard]] check_step step(const char* name, const bench::plan& plan, const char* remedy,
                                const Body& body) const {
    auto made = check_step{name};
    try {
      auto client = bench_client{options_, address_, plan};
      body(client, made);
    } catch (const failure& problem) {
      // The peer's limit is known only from its words.
      const bool is_memlock = std::string_view{problem.what()}.find("memlock") != std::string::npos;
      made = {name, verdict::failed, problem.what(), is_memlock ? memlock_remedy : remedy};
    }
    return made;
  }

  [[nodiscard]] check_step connect() const {
    return step("link", {.size = 8}, link_remedy(), [](bench_client& client, check_step& made) {
      made.detail = client.session().server().info().encrypted ? "encrypted" : "not encrypted";
    });
  }

  [[nodiscard]] check_step verify(const operation_step& what) const {
    return step(what.name, what.plan, bug_remedy, [&](bench_client& client, check_step& made) {
      made.detail = fmt::format("{} checked", work_for(client, 200ms).count);
      note_broken_links(client, made);
    });
  }

  [[nodiscard]] check_step cut_links() const {
    const auto* const remedy =
        "a new link has to be possible at any time: look for a firewall that "
        "limits connections, and for a low memlock limit at either end";
    const auto plan = bench::plan{.test = bench_test::put, .size = 100 * kib, .verify = true};
    return step("cut links", plan, remedy, [](bench_client& client, check_step& made) {
      constexpr auto cuts = 3;
      for (auto cut = 0; cut < cuts; ++cut) {
        client.work().run(8);
        client.break_link();
      }
      std::ignore = work_for(client, 50ms);
      const seconds longest = std::ranges::max(client.session().pauses());
      made.figure = longest.count();
      made.detail =
          fmt::format("{} cuts lost nothing; the longest pause was {}", cuts, format_time(longest));
    });
  }

  [[nodiscard]] check_step latency() const {
    return step("latency", {.size = 8}, bug_remedy, [&](bench_client& client, check_step& made) {
      std::ignore = work_for(client, 300ms);
      const auto half = seconds{client.work().round_trips()->quantile(0.5)} / 2;
      made.figure = half.count();
      made.detail = fmt::format("{} one way, for 8 B", format_time(half));
      if (!path_.ports.empty() && half > 10us) {
        made.result = verdict::slow;
        made.remedy =
            "a card takes 1 to 3 microseconds in a rack: run both ends on the port's NUMA "
            "node with cores to spare, and turn deep C-states off";
      }
    });
  }

  [[nodiscard]] check_step rate() const {
    const auto plan = bench::plan{.test = bench_test::put, .size = mib, .from_region = true};
    return step("rate", plan, bug_remedy, [&](bench_client& client, check_step& made) {
      std::ignore = work_for(client, 100ms);
      const auto done = work_for(client, 1s);
      const auto bytes_per_s = static_cast<double>(done.count * plan.size) / done.time.count();
      made.figure = bytes_per_s;
      made.detail = format_byte_rate(bytes_per_s) + ", with puts of 1 MiB";
      if (path_.speed_gbps > 0) {
        const auto share = bytes_per_s * 8e-9 / path_.speed_gbps;
        made.detail += fmt::format(": {:.0f}% of {:g} Gb/s", 100 * share, path_.speed_gbps);
        // Datagrams and encrypted links are copied by one core at each end.
        if (share < 0.7 && path_.kind == transport::verbs &&
            !client.session().server().info().encrypted) {
          made.result = verdict::slow;
          made.remedy =
              "check the peer's port speed, the PCIe width (lspci -vv), an MTU of 4096, "
              "and that the switches keep rdma.traffic_class lossless";
        }
      }
      note_broken_links(client, made);
    });
  }

private:
  struct work_done {
    std::uint64_t count;
    seconds time;
  };

  /// Throws unless all of it arrived and was right.
  static work_done work_for(bench_client& client, duration length) {
    const auto start = clock::now();
    std::uint64_t count = 0;
    // The batches grow, so that a slow path ends in time and a fast one is kept full.
    for (std::uint64_t batch = 2; clock::now() - start < length; batch = count / 2 + 2) {
      client.work().run(batch);
      count += batch;
    }
    if (const auto tally = client.confirm(); tally.received != tally.sent || tally.wrong != 0) {
      throw failure{fmt::format("{} operations were sent, {} arrived, and {} were wrong",
                                tally.sent, tally.received, tally.wrong)};
    }
    return {count, clock::now() - start};
  }

  static void note_broken_links(bench_client& client, check_step& made) {
    if (!client.session().pauses().empty()) {
      made.result = verdict::failed;
      made.detail +=
          "; but the link broke: " + client.session().server().info().last_error.message();
      made.remedy =
          "the fabric drops packets under load: on RoCE, set rdma.traffic_class to the "
          "class that the switches keep lossless, at both ends";
    }
  }

  [[nodiscard]] const char* link_remedy() const noexcept {
    switch (path_.kind) {
      case transport::verbs:
      case transport::ud:
        return "run `weft info` at both ends, and give the server this transport. On RoCE, "
               "ping the peer's RDMA address from this port's with full-size packets; on "
               "InfiniBand, compare the partition keys. Leave out a port of another network with "
               "--deny-devices";
      default: return "give the server this transport, with --transport";
    }
  }

  const runtime_options& options_;
  const std::string& address_;
  const check_path& path_;
};

} // namespace

void run_check_steps(const runtime_options& options, const std::string& address,
                     const check_path& path, const std::function<void(check_step)>& done) {
  const auto check = path_check{options, address, path};
  const auto linked = check.connect();
  done(linked);
  if (linked.result == verdict::failed) {
    return;
  }
  for (const auto& each : operation_steps) {
    done(check.verify(each));
  }
  done(check.cut_links());
  done(check.latency());
  done(check.rate());
}

} // namespace weft::cli
