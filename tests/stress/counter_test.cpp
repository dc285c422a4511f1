#include <atomic>
#include <deque>

#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"
#include "stress/process.hpp"

namespace weft::test {
namespace {

BOOST_AUTO_TEST_SUITE(shared_counter)

BOOST_AUTO_TEST_CASE(four_processes_add_100000_each_while_their_links_are_cut) {
  constexpr std::size_t rounds = 10;
  const auto each_round = static_cast<std::uint32_t>(scaled(100'000) / rounds);
  const auto owner = node{};
  const auto memory = must(owner->allocate_region(8, {rights::atomic}));
  const auto counter = std::atomic_ref{*reinterpret_cast<std::uint64_t*>(memory.bytes().data())};
  auto wish = pattern({0, each_round});
  std::ranges::copy(memory.descriptor().pack(), std::back_inserter(wish));
  auto processes = std::deque<peer_process>(4);
  auto clients = std::vector<endpoint>{};
  for (auto& process : processes) {
    clients.push_back(owner.connect(process.address()));
  }

  auto seen = std::vector<int>(4 * rounds * each_round);
  for (std::size_t round = 0; round < rounds; ++round) {
    auto replies = std::vector<started<parcel>>{};
    for (const auto& client : clients) {
      const auto before = counter.load();
      replies.emplace_back(client.call(orders::add_ones, wish));
      eventually([&] { return counter.load() != before; });
      client.drop_link();
    }
    for (std::size_t cuts = 0; !replies.back().ready(); ++cuts) {
      const auto before = counter.load();
      eventually([&] { return counter.load() > before + 500 || replies.back().ready(); });
      clients[cuts % 4].drop_link();
    }
    for (const auto& reply : replies) {
      const auto values = must(reply.wait());
      for (auto rest = values.bytes(); !rest.empty(); rest = rest.subspan(8)) {
        ++seen.at(label_of(rest).index);
      }
    }
  }
  BOOST_TEST(counter.load() == seen.size());
  BOOST_TEST(std::ranges::count(seen, 1) == std::ssize(seen));
  BOOST_TEST(owner.count(event_kind::degraded) >= 3 * rounds);
  BOOST_TEST(
      owner.metric("weft_replayed_bytes_total") + owner.metric("weft_duplicate_bytes_total") != 0U);
  std::ranges::for_each(processes, &peer_process::stop);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
