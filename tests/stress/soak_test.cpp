#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <thread>

#include <boost/lexical_cast.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "stress/process.hpp"
#include "support/usage.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// Work for a link to time out on. It waits for credit, of which a frozen peer may have left none.
task<errc> call_nobody(endpoint peer) {
  co_return code_of(co_await peer.call(spare_id, {}));
}

/// A hub and three peer processes, of which the first is never killed. A round starts every kind of
/// operation with each peer, causes one fault meanwhile, and then checks all of it.
class soak_run {
public:
  enum class mishap : std::uint8_t { cut, freeze, kill, count };

  soak_run() {
    for (auto& each : peers_) {
      start(each);
    }
    update_pool();
  }

  void round(mishap what) {
    auto work = std::vector<std::function<void()>>{};
    for (auto& each : peers_) {
      work.push_back(begin_work(each));
      work.push_back(begin_bulk_work(each));
      work.push_back(begin_service_work(each));
    }
    auto& victim = peers_.at(pick(random_, 0, peers_.size() - 1));
    const auto resumed = victim.link.info().reconnects;
    dawdle(pick(random_, 0, 2000) * 1us);
    if (what == mishap::freeze) {
      victim.process->freeze();
      auto probe = spawn(call_nobody(victim.link));
      eventually([&] {
        return std::this_thread::sleep_for(1ms),
               victim.link.info().status == endpoint_status::degraded;
      });
      victim.process->thaw();
      const auto answer = probe.get();
      BOOST_TEST_REQUIRE(answer == errc::no_handler);
    } else {
      victim.link.drop_link();
    }
    for (const auto& check : work) {
      check();
    }
    eventually([&] { return victim.link.info().reconnects > resumed; });
    hub_.await_messages(expected_);
    BOOST_TEST_REQUIRE(hub_.received().get().messages == expected_);
    BOOST_TEST_REQUIRE(
        std::atomic_ref{*reinterpret_cast<std::uint64_t*>(counter_.bytes().data())}.load() ==
        added_);
    if (what == mishap::kill) {
      replace(peers_.at(pick(random_, 1, peers_.size() - 1)));
    }
    hub_.forget();
  }

  /// Of the hub and of the first peer, once the last link's leftovers have gone.
  [[nodiscard]] std::array<usage, 2> used() const {
    std::this_thread::sleep_for(1s);
    return {usage::of(::getpid()), usage::of(peers_.front().process->id())};
  }

  [[nodiscard]] const node& hub() const { return hub_; }

private:
  struct peer {
    std::optional<peer_process> process;
    endpoint link;
    region_descriptor scratch;
    region_descriptor paged;
    std::uint32_t sent = 0;
  };

  static runtime_options hub_options() {
    auto options = test_options();
    options.link_timeout = stretched(400ms);
    return options;
  }

  void start(peer& fresh) {
    fresh.link = hub_.connect(fresh.process.emplace().address());
    for (auto* named : {&fresh.scratch, &fresh.paged}) {
      *named = must(
          region_descriptor::unpack(must(fresh.link.call(orders::lend_region, {}).wait()).bytes()));
    }
    fresh.sent = 0;
  }

  void replace(peer& doomed) {
    const auto written = pattern({}, any_size());
    auto read = written;
    const auto calling = started{doomed.link.call(orders::echo, written)};
    const auto putting = started{doomed.link.put(written, doomed.scratch, 0)};
    const auto getting = started{doomed.link.get(read, doomed.scratch, 0, {.fence = true})};
    const auto lending = started{doomed.link.lend(orders::hold, must(pool_.allocate(any_size())))};
    const auto endless_stream = start_stream(doomed.link, {{0, doomed.sent}, 1U << 30U, {8, mib}});
    const auto cut_short = must(open_stream(doomed.link, orders::echo_items));
    const auto check_pool = begin_pool_work();
    dawdle(pick(random_, 0, 2000) * 1us);
    doomed.process->kill();
    BOOST_TEST_REQUIRE(!cut_short.read().wait());
    check_pool();
    doomed.link.close(0s);
    for (const auto code : {code_of(calling.wait()), code_of(putting.wait()),
                            code_of(getting.wait()), lending.code()}) {
      BOOST_TEST_REQUIRE((code == errc::none || code == errc::not_sent ||
                          code == errc::outcome_unknown || code == errc::closed));
    }
    BOOST_TEST_REQUIRE(endless_stream.wait().code() != errc::none);
    start(doomed);
    update_pool();
  }

  void update_pool() {
    auto addresses = std::vector<std::string>{};
    for (auto& each : peers_) {
      addresses.push_back(each.process->address());
    }
    must(servers_.set_servers(addresses));
    eventually([&] {
      return std::ranges::count(servers_.members(), member_status::ready, &member_report::status) ==
             3;
    });
  }

  /// Idempotent calls through the pool. Gives the check of their results.
  std::function<void()> begin_pool_work() {
    const auto sent = pattern({streams_, 2}, any_size());
    auto calls = std::vector<async<byte_vector>>{};
    while (calls.size() < 4) {
      calls.push_back(call(servers_, orders::typed_echo, byte_vector{sent}));
    }
    return [sent, replies = spawn(when_all(std::move(calls))).share()] {
      for (const auto& reply : replies.get()) {
        BOOST_TEST_REQUIRE((must(reply) == sent));
      }
    };
  }

  /// The same, and a stream whose items come back.
  std::function<void()> begin_service_work(const peer& with) {
    const auto items =
        std::vector{pattern({streams_, 3}, any_size()), pattern({streams_, 4}, any_size())};
    const auto echoing = must(open_stream(with.link, orders::echo_items));
    for (const auto& item : items) {
      must(echoing.write(byte_vector{item}).then({}));
    }
    echoing.close();
    return [=, check_pool = begin_pool_work()] {
      for (const auto& item : items) {
        BOOST_TEST_REQUIRE((must(echoing.read().wait()) == item));
      }
      BOOST_TEST_REQUIRE(!must(echoing.read().wait()));
      check_pool();
    };
  }

  /// From 8 bytes to 1 MiB, each power of two about as likely.
  std::size_t any_size() { return pick(random_, 8, std::size_t{1} << pick(random_, 3, 20)); }

  /// Two transfers and a loan. Gives the check of their results.
  std::function<void()> begin_bulk_work(const peer& with) {
    const auto length = pick(random_, 8, 4 * kib);
    const auto count = pick(random_, 1, std::min<std::size_t>(2000, mib / 2 / length));
    const auto lent = must(pool_.allocate(length * count));
    fill(lent.bytes(), {streams_, 1});
    const auto read = std::make_shared<byte_vector>(length * count);
    const auto put = must(
        transfer::put_strided({lent.bytes(), with.paged, 0, length, count, length, 2 * length}));
    const auto get =
        must(transfer::get_strided({*read, with.paged, 0, length, count, length, 2 * length}));
    const auto putting = started{with.link.run(put)};
    const auto lending = started{with.link.lend(orders::hold, lent)};
    const auto returning = started{with.link.call(orders::give_back, {})};
    return [=, link = with.link] {
      must(putting.wait());
      BOOST_TEST_REQUIRE(std::ranges::equal(must(returning.wait()).bytes(), lent.bytes()));
      must(lending.wait());
      must(link.run(get).wait());
      BOOST_TEST_REQUIRE(std::ranges::equal(*read, lent.bytes()));
    };
  }

  /// Gives the check of its results.
  std::function<void()> begin_work(peer& with) {
    const auto name = label{++streams_, 0};
    const auto plan =
        stream_plan{{0, with.sent}, pick(random_, 1, 40), {any_size(), any_size(), any_size()}};
    auto wish = pattern({0, 64});
    const auto granted =
        must(counter_.grant(with.link, std::array<region_range, 2>{{{0, 8}, {16, 8}}},
                            rights::atomic, {.expires_after = patience()}));
    std::ranges::copy(granted.descriptor().pack(), std::back_inserter(wish));
    const auto written = std::make_shared<byte_vector>(pattern(name, any_size()));
    const auto read = std::make_shared<byte_vector>(written->size());
    const auto tagged = std::make_shared<byte_vector>(written->size());
    const auto tag_and_size = std::array<std::uint64_t, 2>{streams_, written->size()};

    const auto asking =
        started{with.link.deliver(orders::send_tagged, std::as_bytes(std::span{tag_and_size}))};
    const auto receiving = started{with.link.receive_tagged({streams_}, *tagged)};
    const auto calling = started{with.link.call(orders::echo, *written)};
    const auto adding = started{with.link.call(orders::add_ones, wish)};
    const auto putting = started{with.link.put(*written, with.scratch, 0)};
    const auto getting = started{with.link.get(*read, with.scratch, 0, {.fence = true})};
    order_stream(with.link, {name, plan.count, plan.sizes});
    const auto sending = start_stream(with.link, plan);
    with.sent += static_cast<std::uint32_t>(plan.count);
    expected_ += plan.count;
    added_ += 64;
    return [=, &with] {
      must(asking.wait());
      must(receiving.wait());
      BOOST_TEST_REQUIRE((*tagged == *written));
      BOOST_TEST_REQUIRE(std::ranges::equal(must(calling.wait()).bytes(), *written));
      must(adding.wait());
      must(granted.revoke().wait());
      must(putting.wait());
      must(getting.wait());
      sending.must_succeed();
      BOOST_TEST_REQUIRE((*read == *written));
      BOOST_TEST_REQUIRE(peer_confirms(with.link, with.sent));
    };
  }

  std::mt19937_64 random_ = seeded_random();
  node hub_{hub_options()};
  region counter_ = must(hub_->allocate_region(24, {rights::atomic}));
  region pool_ = must(hub_->allocate_region(4 * mib, {rights::remote_read}));
  std::array<peer, 3> peers_;
  pool servers_ = must(pool::open(*hub_, {}));
  std::uint32_t streams_ = 0;
  std::size_t expected_ = 0;
  std::uint64_t added_ = 0;
};

BOOST_AUTO_TEST_SUITE(soak)

BOOST_AUTO_TEST_CASE(mixed_operations_sizes_and_faults_lose_nothing_and_leave_nothing) {
  const char* given =
      std::getenv("WEFT_SOAK_SECONDS"); // NOLINT(concurrency-mt-unsafe): no thread yet.
  auto seconds = 1;
  BOOST_TEST_REQUIRE(
      (given == nullptr || (boost::conversion::try_lexical_convert(given, seconds) && seconds > 0)),
      "WEFT_SOAK_SECONDS is a number above 0");
  const auto length = duration{std::chrono::seconds{seconds}};
  auto run = soak_run{};
  std::size_t rounds = 0;
  const auto run_for = [&](duration part) {
    const auto end = std::chrono::steady_clock::now() + part;
    while (rounds % 3 != 0 || std::chrono::steady_clock::now() < end) {
      run.round(static_cast<soak_run::mishap>(rounds++ %
                                              static_cast<std::size_t>(soak_run::mishap::count)));
    }
    return run.used();
  };
  const auto early = run_for(length / 4);
  const auto late = run_for(length * 3 / 4);
  for (std::size_t end = 0; end < early.size(); ++end) {
    std::cout << (end == 0 ? "hub: " : "peer: ") << early[end].bytes / mib << " then "
              << late[end].bytes / mib << " MiB, " << early[end].descriptors << " then "
              << late[end].descriptors << " descriptors, " << early[end].shared_mappings << " then "
              << late[end].shared_mappings << " shared mappings\n";
    // Each of three links may or may not have its peer's two regions mapped.
    BOOST_TEST(late[end].shared_mappings <= early[end].shared_mappings + 6);
    BOOST_TEST(late[end].descriptors == early[end].descriptors);
    // The allocator keeps what the largest round so far has needed.
    BOOST_TEST((sanitized() || late[end].bytes < early[end].bytes + 32.0 * mib));
  }
  std::cout << rounds << " rounds, " << run.hub().metric("weft_reconnects_total") << " reconnects, "
            << run.hub().metric("weft_messages_sent_total") +
                   run.hub().metric("weft_messages_received_total")
            << " operations\n";
  BOOST_TEST(run.hub().metric("weft_session_resets_total") <=
             2 * (rounds / 3)); // Only the two sessions of each peer that was killed.
  BOOST_TEST(run.hub().actor_restarts() + run.hub().metric("weft_protocol_errors_total") == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
