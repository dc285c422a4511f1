// Counts the locks that each shard's thread takes. The linker hands every call that takes one to
// the wrappers below.

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <set>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

namespace weft::test {
namespace {

using lock_set = std::set<const void*>;

thread_local lock_set* locks_of_this_thread = nullptr;

/// A biased_mutex makes no call for a thread that it favours.
std::atomic<bool> are_favourites_forbidden{false};

void note_lock(const void* lock) {
  if (auto* taken = std::exchange(locks_of_this_thread, nullptr)) { // Inserting may take one too.
    taken->insert(lock);
    locks_of_this_thread = taken;
  }
}

} // namespace
} // namespace weft::test

#define WEFT_COUNT_LOCK(result, call)           \
  extern "C" result __real_##call(void* lock);  \
  extern "C" result __wrap_##call(void* lock) { \
    weft::test::note_lock(lock);                \
    return __real_##call(lock);                 \
  }

WEFT_COUNT_LOCK(int, pthread_mutex_lock)
WEFT_COUNT_LOCK(int, pthread_mutex_trylock)
WEFT_COUNT_LOCK(int, pthread_rwlock_rdlock)
WEFT_COUNT_LOCK(int, pthread_rwlock_wrlock)
WEFT_COUNT_LOCK(void, _ZN4weft6detail12biased_mutex11lock_slowlyEv)
WEFT_COUNT_LOCK(bool, _ZN4weft6detail12biased_mutex15try_lock_slowlyEv)

extern "C" void __real__ZN4weft6detail12biased_mutex16allow_favouritesEv();
extern "C" void __wrap__ZN4weft6detail12biased_mutex16allow_favouritesEv() {
  if (!weft::test::are_favourites_forbidden) {
    __real__ZN4weft6detail12biased_mutex16allow_favouritesEv();
  }
}

namespace weft::test {
namespace {

/// Two runtimes of two shards each, with an endpoint on each shard. All four use one region.
struct two_shard_pair {
  static constexpr auto echo = message_id{7};
  static constexpr std::uint64_t tag = 5;

  static runtime_options options() {
    are_favourites_forbidden = true;
    auto made = test_options();
    made.shards = 2;
    return made;
  }

  two_shard_pair() {
    server->on_message(spare_id, [](message /*ignored*/) {});
    server->on_call(echo, [](request asked) { asked.reply(asked.bytes()); });
    const auto address = server.listen();
    for (std::size_t index = 0; index < 2; ++index) {
      near.at(index) = client.connect(address, {.shard = index});
      far.at(index) = server.await(event_kind::connected, index + 1).endpoint;
    }
    BOOST_TEST_REQUIRE(far[0].info().shard != far[1].info().shard);
  }

  static task<> send_all(endpoint peer, region_descriptor remote, std::size_t rounds) {
    auto word = pattern({});
    while (rounds-- != 0) {
      must(peer.send(spare_id, word));
      must(co_await peer.deliver(spare_id, word));
      must(co_await peer.call(echo, word));
      must(co_await peer.send_tagged(tag, word));
      must(co_await peer.put(word, remote, 8 + 8 * peer.info().shard));
      must(co_await peer.get(word, remote, 24));
      must(co_await peer.fetch_atomic<std::uint64_t>(atomic_op::add, remote, 0, 1));
    }
  }

  static task<> receive_all(domain node, endpoint source, std::size_t rounds) {
    auto word = pattern({});
    while (rounds-- != 0) {
      auto next = source ? source.receive_tagged({tag}, word) : node.receive_tagged({tag}, word);
      must(co_await next);
    }
  }

  /// Unlike node::on_shard(), this takes no lock of its own on the shard.
  template <class Work>
  static auto on_shard(const node& owner, std::size_t index, Work work) {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto answer = task->get_future();
    must(owner->shard(index).post([task] { (*task)(); }));
    return answer.get();
  }

  /// Each of the four shards drives its own endpoint.
  void run(std::size_t rounds, bool from_any_source) const {
    auto ended = std::vector<std::future<void>>{};
    for (std::size_t index = 0; index < 2; ++index) {
      const auto source = from_any_source ? endpoint{} : far.at(index);
      ended.push_back(on_shard(server, far.at(index).info().shard,
                               [&] { return spawn(receive_all(*server, source, rounds)); }));
      ended.push_back(on_shard(client, index, [&] {
        return spawn(send_all(near.at(index), shared.descriptor(), rounds));
      }));
    }
    for (auto& each : ended) {
      each.get();
    }
  }

  /// The locks that both shards of either runtime have taken, once their caches are warm.
  [[nodiscard]] std::size_t shared_locks(bool from_any_source) const {
    run(10, from_any_source);
    auto taken = std::array<lock_set, 4>{};
    const auto record = [&](bool is_on) {
      for (std::size_t index = 0; index < taken.size(); ++index) {
        on_shard(index < 2 ? server : client, index % 2,
                 [&] { locks_of_this_thread = is_on ? &taken.at(index) : nullptr; });
      }
    };
    record(true);
    run(scaled(2000), from_any_source);
    record(false);
    auto common = std::vector<const void*>{};
    for (const std::size_t first : {0U, 2U}) {
      BOOST_TEST(!taken.at(first).empty());
      std::ranges::set_intersection(taken.at(first), taken.at(first + 1),
                                    std::back_inserter(common));
    }
    return common.size();
  }

  node server{options()};
  node client{options()};
  std::shared_ptr<byte_vector> memory = std::make_shared<byte_vector>(32);
  region shared = must(server->register_region(*memory, {.access = rights::all, .owner = memory}));
  std::array<endpoint, 2> near;
  std::array<endpoint, 2> far;
};

BOOST_FIXTURE_TEST_SUITE(lock_census, two_shard_pair)

BOOST_AUTO_TEST_CASE(two_shards_on_independent_endpoints_share_no_lock) {
  BOOST_TEST(shared_locks(false) == 0U);
}

BOOST_AUTO_TEST_CASE(receives_from_any_source_do_share_locks) {
  BOOST_TEST(shared_locks(true) != 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
