#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>
#include <deque>
#include <future>

#include <boost/test/unit_test.hpp>

#include "memory/pages.hpp"
#include "memory/sandbox.hpp"
#include "memory/transfers.hpp"
#include "support/device_features.hpp"
#include "support/footprint.hpp"
#include "transport/verbs/device.hpp"

namespace weft::test {
namespace {

const auto alone = boost::unit_test::disabled(); // Runs only when asked for by name.

std::vector<int> descriptors_that_cross_exec() {
  auto found = std::vector<int>{};
  for (int number = 0; number < 1024; ++number) {
    if (fcntl(number, F_GETFD) == 0) {
      found.push_back(number);
    }
  }
  return found;
}

std::string output_of(const std::string& command) {
  const auto pipe = std::unique_ptr<FILE, int (*)(FILE*)>{popen(command.c_str(), "re"), pclose};
  auto text = std::string(4096, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), pipe.get()));
  return text;
}

struct two_nodes {
  node sender;
  node receiver;
  transfers link{sender, receiver};
  pages source{mib};
  pages target{mib};
};

BOOST_AUTO_TEST_SUITE(hosts)

BOOST_AUTO_TEST_CASE(a_fork_mid_traffic_spares_the_links_and_the_childs_memory_is_whole) {
  const auto inherited = descriptors_that_cross_exec();
  auto both = two_nodes{};
  const auto shared = must(both.sender->allocate_region(mib, {rights::remote_read}));
  const auto queue = must(both.sender->open_unmap_queue());
  BOOST_TEST(both.link.arrives(shared.bytes(), both.target.bytes()));
  BOOST_TEST(both.link.arrives(both.source.bytes(), both.target.bytes()));
  pause(both.receiver, both.receiver.await(event_kind::connected).endpoint);
  const auto traffic = start_stream(both.link.peer, {{}, 120, {8, 5000, 200 * kib}});
  both.receiver.await(event_kind::connected).endpoint.resume_delivery();

  const auto child = fork();
  if (child == 0) {
    const bool whole = matches(shared.bytes(), {0, 1}) && matches(both.source.bytes(), {0, 2}) &&
                       matches(both.target.bytes(), {0, 2});
    both.source.unmap(); // It would hang if the parent's watch had come along.
    syscall(SYS_exit_group, whole ? 0 : 1);
  }
  BOOST_TEST(descriptors_that_cross_exec() == inherited);
  // If the fork had taken the cached pages from this process, these would be the old bytes.
  BOOST_TEST(both.link.arrives(both.source.bytes(), both.target.bytes()));
  int status = -1;
  BOOST_TEST((waitpid(child, &status, 0) == child && status == 0));
  traffic.must_succeed();
  BOOST_TEST(both.receiver.await_messages(120).messages == 120U);
  BOOST_TEST(both.sender.history() == "connected");
}

BOOST_AUTO_TEST_CASE(ten_thousand_connects_and_closes_give_descriptors_and_memory_back) {
  const auto server = must(runtime::start(test_options()));
  const auto client = must(runtime::start(test_options()));
  const auto closed = occurrences{};
  for (const auto* end : {&server, &client}) {
    end->on_event([closed](const endpoint_event& event) {
      if (event.kind == event_kind::closed) {
        closed.add();
      }
    });
  }
  server.on_message(spare_id, [](message /*ignored*/) {});
  const auto where = to_string(must(server.listen("127.0.0.1:0")));
  const auto at_rest = server.actors().size();
  const auto churn = [&](std::size_t count) {
    for (auto goal = closed.count() + 2; count != 0; --count, goal += 2) {
      must(must(client.connect(where)).send(spare_id, {}));
      closed.reach(goal);
    }
    eventually([&] { return server.actors().size() + client.actors().size() == 2 * at_rest; });
  };
  churn(scaled(200));
  const auto before = footprint::now();
  const auto heap_before = mallinfo2().uordblks;
  churn(scaled(10'000));
  before.await_return();
  BOOST_TEST(mallinfo2().uordblks < heap_before + 64 * kib);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(eager_trimming, *alone) {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 0);
  mallopt(M_TOP_PAD, 0);
  // NOLINTEND(concurrency-mt-unsafe)
  const auto pair = connected_pair{};
  const auto queue = must(pair.client->open_unmap_queue());
  const auto rounds = static_cast<std::uint32_t>(std::max<std::size_t>(scaled(500), 40));
  auto threads = std::vector<std::future<void>>{};
  for (std::uint32_t stream = 0; stream < 4; ++stream) {
    threads.push_back(std::async(std::launch::async, [&, stream] {
      for (std::uint32_t index = 0; index < rounds; ++index) {
        {
          const auto bytes = pattern({stream, index}, (100 + index % 7 * 50) * kib);
          must(queue.watch(bytes, 0)); // So that frees wait for the notifier on any transport.
          if (const auto failure = deliver(pair.to_server, checked_id, bytes)) {
            fail(failure.message());
          }
        }
        malloc_trim(0);
      }
    }));
  }
  std::ranges::for_each(threads, &std::future<void>::get);
  BOOST_TEST(pair.server.await_messages(4 * std::size_t{rounds}).messages == 4 * rounds);
  BOOST_TEST((sanitized() || queue.poll().has_value())); // A sanitizer's allocator never trims.
}

BOOST_AUTO_TEST_CASE(tiny_memlock, *alone) {
  limit_memlock(64 * kib);
  auto options = test_options();
  const auto server = node{options};
  const auto client = node{options};
  const auto refusal = error_of(client->allocate_region(mib));
  BOOST_TEST(refusal.code() == errc::memlock_limit);
  BOOST_TEST(mentions(refusal, "1048576 more bytes within the memlock limit of 65536"));
  BOOST_TEST(mentions(refusal, "ulimit -l"));
  const auto stuck = must(client->connect(server.listen()));
  eventually([&] { return mentions(stuck.info().last_error, "memlock limit of 65536"); });

  options.transports = {transport::verbs, transport::tcp};
  const auto lenient = node{options};
  const auto peer = must(lenient->connect(lenient.listen()));
  BOOST_TEST(!deliver(peer, checked_id, pattern({}, mib)));
  BOOST_TEST(peer.info().link == transport::tcp);
}

BOOST_AUTO_TEST_CASE(small_memlock, *alone) {
  limit_memlock(8 * mib);
  auto both = two_nodes{};
  auto buffers = std::deque<pages>{};
  const bool caches_sends = ports_have("memory windows");
  while (buffers.size() < 1000) {
    const auto fresh = buffers.emplace_back(mib).bytes();
    BOOST_TEST_REQUIRE((caches_sends ? both.link.arrives(fresh, both.target.bytes())
                                     : both.link.arrives(both.source.bytes(), fresh)));
  }
  const auto& caching = caches_sends ? both.sender : both.receiver;
  BOOST_TEST(caching.metric("weft_cache_evictions_total") >= 996U);
  BOOST_TEST(both.sender.history() == "connected");
  BOOST_TEST(code_of(both.receiver->allocate_region(2 * mib)) == errc::none);
}

BOOST_AUTO_TEST_CASE(exhausted_memlock, *alone) {
  limit_memlock(4 * mib);
  auto options = test_options();
  options.session_timeout = std::chrono::seconds{3};
  const auto pair = connected_pair{options};
  const auto device = must(detail::device::open(detail::device_list{}.devices().front()));
  auto hoard = std::vector<detail::registration>{};
  const auto filler = pages{page};
  while (auto taken = device->register_memory(filler.bytes(), 0)) {
    hoard.push_back(std::move(*taken));
  }
  hoard.resize(hoard.size() - 48);
  BOOST_TEST(!deliver(pair.to_server, checked_id, pattern({}, 3 * mib)));
  BOOST_TEST(pair.server.await_messages(1).bytes == 3 * mib);
  BOOST_TEST_INFO(pair.to_server.info().last_error.message());
  BOOST_TEST_INFO(pair.to_client.info().last_error.message());
  BOOST_TEST(pair.client.history() == "connected");

  // Far below what is locked, so that a registration that ends late makes no room.
  const auto used_up = rlimit{mib, mib};
  BOOST_REQUIRE(setrlimit(RLIMIT_MEMLOCK, &used_up) == 0);
  const auto failure = deliver(pair.to_server, checked_id, pattern({0, 1}, mib));
  BOOST_TEST(failure.code() == errc::outcome_unknown);
  BOOST_TEST(mentions(pair.client.await(event_kind::degraded).cause, "memlock limit of 1048576"));
}

BOOST_AUTO_TEST_CASE(no_privileges, *alone) {
  limit_memlock(0);
  const auto owner = node{};
  const auto queue = must(owner->open_unmap_queue());
  must(queue.watch(pages{page}.bytes(), 7));
  BOOST_TEST(queue.poll().value().cookie == 7U);
}

BOOST_AUTO_TEST_CASE(no_userfaultfd, *alone) {
  forbid_system_call(SYS_userfaultfd);
  auto both = two_nodes{};
  for (int round = 0; round < 3; ++round) {
    BOOST_TEST(both.link.arrives(both.source.bytes(), both.target.bytes()));
    pages::map_over(both.source.bytes());
  }
  BOOST_TEST(both.sender.metric("weft_pinned_bytes") == 0U);
  BOOST_TEST(code_of(both.sender->allocate_region(mib)) == errc::none);
  BOOST_TEST(code_of(both.sender->open_unmap_queue()) == errc::unsupported);
  const auto report = output_of("'" WEFT_PROGRAM "' info");
  BOOST_TEST(report.find("userfaultfd: Operation not permitted") != std::string::npos, report);
  BOOST_TEST(report.find("seccomp") != std::string::npos);
  BOOST_TEST(report.find("6.10 on arm64") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(no_process_copies, *alone) {
  forbid_system_call(SYS_process_vm_readv);
  auto both = two_nodes{};
  BOOST_TEST(both.link.arrives(both.source.bytes(), both.target.bytes()));
  BOOST_TEST(both.link.peer.info().link == transport::shm);
  BOOST_TEST(both.receiver.history() == "connected");
}

} // namespace
} // namespace weft::test
