#include <algorithm>
#include <future>
#include <map>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "support/footprint.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

using counts = std::vector<std::size_t>;

std::string key_named(const std::string& word) {
  return word.empty() ? "" : word + std::string(32, '-');
}

std::vector<nic> allocate(const domain& from, std::size_t count, bool dedicated = false) {
  auto made = std::vector<nic>{};
  while (made.size() < count) {
    made.push_back(must(from.allocate_nic({.dedicated = dedicated})));
  }
  return made;
}

/// How many of the allocations each NIC has, oldest NIC first.
counts shares_of(const std::vector<nic>& allocations) {
  auto by_id = std::map<std::uint64_t, std::size_t>{};
  for (const auto& each : allocations) {
    ++by_id[each.info().id];
  }
  auto shares = counts{};
  for (const auto& [id, count] : by_id) {
    shares.push_back(count);
  }
  return shares;
}

struct one_node {
  [[nodiscard]] std::ptrdiff_t nic_actors() const {
    return std::ranges::count_if(owner->actors(), [](const actor_report& actor) {
      return actor.path.find("/nics/") != std::string::npos;
    });
  }

  [[nodiscard]] domain open(const std::string& name, const std::string& auth_key, key_mode mode,
                            std::uint32_t reserved = 64) const {
    return must(owner->open_domain({name, key_named(auth_key), mode, 192, reserved}));
  }

  node owner{one_port_options()};
};

BOOST_FIXTURE_TEST_SUITE(nic_pools, one_node)

BOOST_DATA_TEST_CASE(seventy_nine_allocations_and_releases_leave_nothing,
                     boost::unit_test::data::make({false, true}) *
                         boost::unit_test::data::make({false, true}),
                     scalable, dedicated) {
  const auto mode = scalable ? key_mode::scalable : key_mode::basic;
  const auto witness = open("witness", "secret", mode, 256); // It keeps the keys in existence.
  const auto before = footprint::now();
  const auto pool = open("pool", "secret", mode, 256);
  auto allocations = allocate(pool, 79, dedicated);
  const auto expected = dedicated ? counts(79, 1) : counts{20, 20, 20, 19};
  BOOST_TEST(shares_of(allocations) == expected);
  BOOST_TEST(allocations.front().info().allocations == expected.front());
  BOOST_TEST(allocations.front().info().kind == transport_under_test());
  BOOST_TEST(nic_actors() == std::ssize(expected));
  BOOST_TEST(owner.metric("weft_nics") == expected.size());
  BOOST_TEST(code_of(pool.close()) == errc::busy);

  allocations.clear();
  must(pool.close());
  BOOST_TEST(code_of(pool.allocate_nic()) == errc::closed);
  eventually([&] { return nic_actors() == 0; });
  before.await_return();
  BOOST_TEST(allocate(witness, 256, true).size() == 256U);
  BOOST_TEST(owner.actor_restarts() == 0U);
}

BOOST_AUTO_TEST_CASE(the_65th_dedicated_nic_of_79_fails_cleanly_on_64_reserved_keys) {
  const auto pool = must(owner->open_domain({.name = "pool", .keys = key_mode::scalable}));
  auto allocations = allocate(pool, 64, true);
  for (int number = 65; number <= 79; ++number) {
    const auto refusal = error_of(pool.allocate_nic({.dedicated = true}));
    BOOST_TEST(refusal.code() == errc::out_of_keys);
    BOOST_TEST(mentions(refusal, "reserved_keys"));
  }
  BOOST_TEST(nic_actors() == 64);
  allocations.pop_back();
  BOOST_TEST(code_of(pool.allocate_nic({.dedicated = true})) == errc::none);
}

BOOST_AUTO_TEST_CASE(a_dedicated_nic_is_made_above_the_limit_and_never_shared) {
  auto allocations = allocate(*owner, 4);
  allocations.push_back(must(owner->allocate_nic({.dedicated = true})));
  std::ranges::move(allocate(*owner, 8), std::back_inserter(allocations));
  BOOST_TEST(shares_of(allocations) == (counts{3, 3, 3, 3, 1}));
}

BOOST_AUTO_TEST_CASE(the_limit_is_each_auth_keys_and_no_nic_crosses_a_domain) {
  auto allocations = allocate(open("first", "red", key_mode::basic), 4);
  std::ranges::move(allocate(open("second", "red", key_mode::basic), 3),
                    std::back_inserter(allocations));
  std::ranges::move(allocate(open("third", "blue", key_mode::basic), 3),
                    std::back_inserter(allocations));
  BOOST_TEST(shares_of(allocations) == (counts{1, 1, 1, 1, 3, 1, 1, 1}));
}

BOOST_AUTO_TEST_CASE(one_auth_key_has_one_mode_and_one_set_of_keys) {
  const auto first = open("first", "red", key_mode::scalable);
  const auto refusal = error_of(owner->open_domain({"second", key_named("red"), key_mode::basic}));
  BOOST_TEST(mentions(refusal, "another key mode"));
  BOOST_TEST(!mentions(refusal, "red"));
  const auto taken = must(first.allocate_region(1, {.key = 5}));
  BOOST_TEST(code_of(open("second", "red", key_mode::scalable).allocate_region(1, {.key = 5})) ==
             errc::key_in_use);
  BOOST_TEST(code_of(open("third", "blue", key_mode::scalable).allocate_region(1, {.key = 5})) ==
             errc::none);
}

BOOST_AUTO_TEST_CASE(racing_callers_cannot_overshoot_the_limit) {
  for (int round = 0; round < 20; ++round) {
    auto racers = std::vector<std::future<std::vector<nic>>>{};
    for (int thread = 0; thread < 4; ++thread) {
      racers.push_back(std::async(std::launch::async, [this] { return allocate(*owner, 20); }));
    }
    auto allocations = std::vector<nic>{};
    for (auto& racer : racers) {
      std::ranges::move(racer.get(), std::back_inserter(allocations));
    }
    BOOST_TEST(shares_of(allocations) == counts(4, 20));
  }
}

BOOST_AUTO_TEST_CASE(endpoints_allocate_from_the_pool_or_use_the_nic_that_they_are_given) {
  const auto server = node{};
  const auto where = server.listen();
  auto peers = std::vector<endpoint>{};
  while (peers.size() < 6) {
    peers.push_back(owner.connect(where));
  }
  BOOST_TEST(nic_actors() == 4);
  peers.push_back(owner.connect(where, {.nic = must(owner->allocate_nic({.dedicated = true}))}));
  BOOST_TEST(!deliver(peers.back(), checked_id, pattern({})));
  BOOST_TEST(nic_actors() == 5);
  BOOST_TEST(code_of(server->connect(where, {.nic = must(owner->allocate_nic())})) ==
             errc::invalid_argument);
  for (const auto& peer : peers) {
    peer.close();
  }
  eventually([&] { return nic_actors() == 0; });
}

BOOST_AUTO_TEST_CASE(endpoints_leave_keys_for_a_shard_that_has_no_nic) {
  auto options = one_port_options();
  options.shards = 2;
  options.domain = {.keys = key_mode::scalable, .reserved_keys = 4};
  const auto client = node{options};
  const auto where = owner.listen();
  for (const auto shard : {0U, 0U, 0U, 0U, 1U}) {
    BOOST_TEST(client.connect(where, {.shard = shard}).info().shard == shard);
  }
  BOOST_TEST(client.metric("weft_nics") == 3U);
}

BOOST_AUTO_TEST_CASE(a_closed_domain_frees_its_name_and_its_port) {
  const auto first = open("service", "", key_mode::basic);
  const auto where = to_string(must(first.listen("127.0.0.1:0")));
  const auto held = must(first.allocate_region(1));
  BOOST_TEST(code_of(first.close()) == errc::busy);
  must(held.revoke().submit());
  must(first.close());
  BOOST_TEST(code_of(first.connect(where)) == errc::closed);
  const auto second = open("service", "", key_mode::basic);
  eventually([&] { return second.listen(where).has_value(); });
  BOOST_TEST(code_of(owner->close()) == errc::busy);
}

BOOST_AUTO_TEST_CASE(a_wrong_request_is_refused_and_a_handle_may_outlive_the_runtime) {
  BOOST_TEST(code_of(owner->allocate_nic({.shard = 1})) == errc::invalid_argument);
  BOOST_TEST(code_of(owner->allocate_nic({.device = "none"})) == errc::invalid_argument);
  BOOST_TEST(code_of(owner->allocate_nic({.kind = transport{9}})) == errc::transport_unavailable);
  const auto kept = must(owner->allocate_nic());
  owner.stop();
  BOOST_TEST(kept.info().allocations == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
