#include "transport/protocol/connection_table.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include <boost/test/unit_test.hpp>

#include "support/environment.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/verbs/rdma_address.hpp"

namespace weft::detail {
namespace {

using outcome = connection_table::outcome;

template <class Id>
std::uint64_t number(Id id) {
  return static_cast<std::uint64_t>(id);
}

struct one_table {
  outcome request(std::uint64_t id, std::uint64_t remote = 7) {
    return table.insert(peer, connection_id{id}, endpoint_id{remote}).verdict;
  }

  std::uint64_t insert() { return number(table.insert(peer).id); }

  connection_table table;
  peer_key peer{1};
};

BOOST_FIXTURE_TEST_SUITE(connection_ids, one_table)

BOOST_AUTO_TEST_CASE(an_rdma_address_goes_to_bytes_and_to_text_and_back) {
  const auto where = rdma_address{9, gid_of("192.0.2.1").value(), rdma_address::max_queue_pair};
  BOOST_TEST(to_string(where) == "9/::ffff:192.0.2.1/16777215");
  BOOST_TEST((rdma_address::parse(to_string(where)) == where));
  BOOST_TEST((unpack<rdma_address>(pack(where)) == where));
  BOOST_TEST(!unpack<rdma_address>(pack(where).substr(1)));
  for (const auto* text : {"", "9/::1", "9/::1/16777216", "65536/::1/1", "9/x/1", "9/::1/1/"}) {
    BOOST_TEST(!rdma_address::parse(text), text);
  }
}

BOOST_AUTO_TEST_CASE(connection_ids_count_for_each_peer_and_endpoint_ids_for_the_table) {
  for (std::uint64_t which = 0; which < 2; ++which) {
    peer.incarnation = which;
    for (std::uint64_t count = 0; count < 1000; ++count) {
      const auto& made = table.insert(peer);
      BOOST_TEST(number(made.id) == count);
      BOOST_TEST(number(made.local) == which * 1000 + count);
      BOOST_TEST(!made.remote);
      BOOST_TEST(table.find(peer, made.id) == &made);
    }
    BOOST_TEST(table.find(peer, connection_id{3333}) == nullptr);
  }
  BOOST_TEST(table.size() == 2000U);
}

BOOST_AUTO_TEST_CASE(a_rollback_frees_the_id_and_a_close_does_not) {
  BOOST_TEST(insert() == 0U);
  table.rollback(peer, connection_id{0});
  BOOST_TEST(insert() == 0U);
  table.close(peer, connection_id{0});
  BOOST_TEST(insert() == 1U);
  BOOST_TEST((request(0) == outcome::closed));
}

BOOST_AUTO_TEST_CASE(a_claim_takes_only_the_endpoint_at_next) {
  for (int count = 0; count < 1000; ++count) {
    insert();
  }
  for (const auto id : {1001U, 1004U, 1005U}) {
    BOOST_TEST((request(id) == outcome::created));
    BOOST_TEST(table.find(peer, connection_id{id}) != nullptr);
  }
  BOOST_TEST(table.claim(peer) == nullptr);
  BOOST_TEST(insert() == 1000U);
  const auto* claimed = table.claim(peer);
  BOOST_TEST_REQUIRE(claimed != nullptr);
  BOOST_TEST(number(claimed->id) == 1001U);
  BOOST_TEST(table.claim(peer) == nullptr);
}

BOOST_AUTO_TEST_CASE(requests_come_in_any_order_and_closed_ids_are_skipped) {
  for (const auto id : {5U, 1U, 0U}) {
    BOOST_TEST((request(id) == outcome::created));
  }
  table.close(peer, connection_id{0});
  const auto* claimed = table.claim(peer);
  BOOST_TEST_REQUIRE(claimed != nullptr);
  BOOST_TEST(number(claimed->id) == 1U);
  BOOST_TEST(insert() == 2U);
}

BOOST_AUTO_TEST_CASE(a_repeated_request_makes_nothing_and_a_conflicting_one_is_refused) {
  BOOST_TEST((request(0, 7) == outcome::created));
  BOOST_TEST((request(0, 7) == outcome::repeated));
  BOOST_TEST((request(0, 8) == outcome::conflict));
  BOOST_TEST((request(~std::uint64_t{0}) == outcome::conflict));
  BOOST_TEST(table.size() == 1U);
  BOOST_TEST((table.find(peer, connection_id{0})->remote == endpoint_id{7}));
}

BOOST_AUTO_TEST_CASE(peers_that_have_gone_are_remembered_only_up_to_a_limit) {
  for (peer.incarnation = 0; peer.incarnation < 5000; ++peer.incarnation) {
    BOOST_TEST(insert() == 0U);
    table.close(peer, connection_id{0});
  }
  BOOST_TEST(table.peer_count() == connection_table::max_idle_peers);
}

/// Two tables, with requests and welcomes in flight between them.
struct handshakes_in_flight {
  struct letter {
    std::size_t to;
    bool is_request;
    connection_id id;
    endpoint_id from;
  };

  void connect(std::size_t side) {
    if (tables.at(side).claim(peer) == nullptr) {
      const auto id = tables.at(side).insert(peer).id;
      unanswered.at(side).insert(id);
      ask(side, id);
    }
  }

  void ask(std::size_t side, connection_id id) {
    wire.push_back({1 - side, true, id, tables.at(side).find(peer, id)->local});
  }

  void arrive(letter arrived) {
    const auto* entry = tables.at(arrived.to).insert(peer, arrived.id, arrived.from).entry;
    BOOST_TEST_REQUIRE(entry != nullptr);
    if (arrived.is_request) {
      wire.push_back({1 - arrived.to, false, arrived.id, entry->local});
    } else {
      unanswered.at(arrived.to).erase(arrived.id);
    }
  }

  void lose_repeat_or_deliver(std::mt19937_64& random) {
    std::swap(wire.at(test::pick(random, 0, wire.size() - 1)), wire.back());
    const auto chosen = wire.back();
    const auto fate = test::pick(random, 0, 4);
    if (fate != 0) {
      wire.pop_back();
    }
    if (fate != 1) {
      arrive(chosen);
    }
  }

  peer_key peer{1};
  std::array<connection_table, 2> tables;
  std::array<std::set<connection_id>, 2> unanswered;
  std::vector<letter> wire;
};

BOOST_AUTO_TEST_CASE(m_and_n_connects_pair_by_id_under_any_loss_order_and_duplication) {
  auto random = test::seeded_random();
  for (int round = 0; round < 1000; ++round) {
    auto both = handshakes_in_flight{};
    auto left = std::array{test::pick(random, 0, 12), test::pick(random, 0, 12)};
    const auto expected = std::ranges::max(left);
    while (left[0] + left[1] != 0 || !both.wire.empty() || !both.unanswered[0].empty() ||
           !both.unanswered[1].empty()) {
      const auto side = test::pick(random, 0, 1);
      const auto step = test::pick(random, 0, 5);
      if (step == 0 && left.at(side) != 0) {
        --left.at(side);
        both.connect(side);
      } else if (step == 1 && !both.unanswered.at(side).empty()) {
        both.ask(side, *both.unanswered.at(side).begin());
      } else if (!both.wire.empty()) {
        both.lose_repeat_or_deliver(random);
      }
    }
    BOOST_TEST_REQUIRE(both.tables[0].size() == expected);
    BOOST_TEST_REQUIRE(both.tables[1].size() == expected);
    for (std::uint64_t id = 0; id < expected; ++id) {
      const auto* ours = both.tables[0].find(both.peer, connection_id{id});
      const auto* theirs = both.tables[1].find(both.peer, connection_id{id});
      BOOST_TEST_REQUIRE((ours != nullptr && theirs != nullptr));
      BOOST_TEST((ours->remote == theirs->local && theirs->remote == ours->local));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
