#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include <boost/test/unit_test.hpp>

#include "base/descriptor.hpp"
#include "base/exhaustion.hpp"
#include "edges/serving.hpp"
#include "memory/sandbox.hpp"
#include "operations/rig.hpp"
#include "support/footprint.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Lowers a soft limit for a scope.
class lowered_limit {
public:
  lowered_limit(decltype(RLIMIT_NOFILE) resource, rlim_t value) : resource_{resource} {
    getrlimit(resource_, &before_);
    const auto lower = rlimit{value, before_.rlim_max};
    setrlimit(resource_, &lower);
  }
  lowered_limit(const lowered_limit&) = delete;
  lowered_limit& operator=(const lowered_limit&) = delete;
  ~lowered_limit() { setrlimit(resource_, &before_); }

private:
  decltype(RLIMIT_NOFILE) resource_;
  rlimit before_{};
};

/// RLIMIT_NPROC does not bind root. This makes root a user with no other process, for a scope.
struct ordinary_user {
  ordinary_user() {
    const auto id = static_cast<uid_t>(60'000 + getpid() % 1000);
    if (was_root && setresuid(id, id, 0) != 0) {
      fail("cannot become another user");
    }
    prctl(PR_SET_DUMPABLE, 1);
  }
  ordinary_user(const ordinary_user&) = delete;
  ordinary_user& operator=(const ordinary_user&) = delete;
  ~ordinary_user() {
    if (was_root && setresuid(0, 0, 0) == 0) {
      prctl(PR_SET_DUMPABLE, 1);
    }
  }

  bool was_root = getuid() == 0;
};

/// Takes all that this thread can get of the heap. Lower RLIMIT_DATA first.
class heap_hog {
public:
  heap_hog() {
    for (auto size = mib; size >= sizeof(void*); size -= size > kib ? size / 2 : 8) {
      while (auto* block = std::malloc(size)) {
        *static_cast<void**>(block) = std::exchange(blocks_, block);
      }
    }
  }
  heap_hog(const heap_hog&) = delete;
  heap_hog& operator=(const heap_hog&) = delete;
  ~heap_hog() {
    while (blocks_ != nullptr) {
      std::free(std::exchange(blocks_, *static_cast<void**>(blocks_)));
    }
  }

private:
  void* blocks_ = nullptr;
};

/// Makes `count` mappings, or as many as the kernel allows.
class mapping_hog {
public:
  explicit mapping_hog(std::size_t count)
      : bytes_{count * 4 * kib},
        start_{static_cast<std::byte*>(
            mmap(nullptr, bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))} {
    for (std::size_t at = 0; at < bytes_ && mprotect(start_ + at, 4 * kib, PROT_READ) == 0;) {
      at += 8 * kib;
    }
  }
  mapping_hog(const mapping_hog&) = delete;
  mapping_hog& operator=(const mapping_hog&) = delete;
  ~mapping_hog() { munmap(start_, bytes_); }

  /// Pages are read-only and unreadable in turn.
  [[nodiscard]] std::span<std::byte> page(std::size_t index) const {
    return {start_ + index * 4 * kib, 4 * kib};
  }

private:
  std::size_t bytes_;
  std::byte* start_;
};

void check_names(const error& why, const std::string& limit) {
  BOOST_TEST(why.cause() == errc::limit_reached, why.message());
  BOOST_TEST(mentions(why, limit), why.message());
}

/// A session that has all that it needs, and has to stay as it is.
struct bystander : connected_pair {
  bystander() {
    serve_echoes(*server);
    BOOST_TEST(!echo(to_server));
  }

  void check_unharmed() const {
    BOOST_TEST(!echo(to_server));
    BOOST_TEST(to_server.info().reconnects == 0U);
    BOOST_TEST(client.count(event_kind::reset) + server.count(event_kind::closed, to_client) == 0U);
  }

  /// Waits until a dial has failed, and gives its error.
  static error first_failure(const endpoint& peer) {
    eventually([&] { return static_cast<bool>(peer.info().last_error); });
    return peer.info().last_error;
  }
};

std::size_t data_bytes() {
  auto status = std::ifstream{"/proc/self/status"};
  std::size_t size = 0;
  for (auto word = std::string{}; status >> word && !(word == "VmData:" && status >> size);) {
  }
  return size * kib;
}

std::uint64_t bytes_read_by_this_thread() {
  auto name = std::string{};
  std::uint64_t count = 0;
  std::ifstream{"/proc/thread-self/io"} >> name >> count;
  return count;
}

} // namespace

BOOST_AUTO_TEST_SUITE(no_descriptors)

BOOST_FIXTURE_TEST_CASE(only_new_links_and_runtimes_fail_and_only_while_it_lasts, bystander) {
  auto waiting = std::vector<endpoint>{};
  {
    const auto none = lowered_limit{RLIMIT_NOFILE, 0};
    for (const auto& host : {std::string{"127.0.0.1"}, std::string{"localhost"}}) {
      waiting.push_back(
          must(client->connect(host + server_address.substr(server_address.find(':')))));
      check_names(first_failure(waiting.back()), "ulimit -n");
    }
    check_names(error_of(runtime::start()), "ulimit -n");
    check_names(error_of(server->listen("127.0.0.1:0")), "ulimit -n");
    check_names(error_of(server->allocate_region(mib)), "ulimit -n");
    check_names(error_of(server->open_counter(wait_object::descriptor)), "ulimit -n");
  }
  for (const auto& peer : waiting) {
    BOOST_TEST(!echo(peer));
  }
  check_unharmed();
}

BOOST_FIXTURE_TEST_CASE(a_handshake_may_run_out_at_any_step, bystander) {
  for (rlim_t spare = 0; spare < 8; ++spare) {
    auto peer = endpoint{};
    {
      const auto few = lowered_limit{RLIMIT_NOFILE,
                                     static_cast<rlim_t>(footprint::now().descriptors) + spare - 1};
      peer = must(client->connect(server_address));
      std::ignore = peer.call(echo_id, {}, {.timeout = 100ms}).wait();
    }
    BOOST_TEST(!echo(peer));
    peer.close();
    client.await(event_kind::closed, 1, peer);
  }
  check_unharmed();
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(no_threads)

BOOST_FIXTURE_TEST_CASE(a_start_that_lacks_any_of_its_threads_says_so_and_leaves_nothing,
                        ordinary_user) {
  std::ignore = node{}; // A sanitizer starts a thread of its own with the first other.
  const auto before = footprint::now();
  auto refused = 0;
  for (rlim_t spare = 0; spare < 5; ++spare) {
    const auto few = lowered_limit{RLIMIT_NPROC, static_cast<rlim_t>(before.threads) + spare};
    if (const auto started = runtime::start({.shards = 2, .metrics_address = "127.0.0.1:0"});
        !started) {
      check_names(started.error(), "ulimit -u");
      ++refused;
    }
    before.await_return();
  }
  BOOST_TEST(refused >= 4);
}

BOOST_FIXTURE_TEST_CASE(only_dials_of_names_fail_and_only_while_it_lasts, bystander) {
  const auto user = ordinary_user{};
  auto waiting = std::vector<endpoint>{};
  {
    const auto none = lowered_limit{RLIMIT_NPROC, 0};
    for (int count = 0; count < 20; ++count) {
      waiting.push_back(
          must(client->connect("localhost" + server_address.substr(server_address.find(':')))));
      check_names(first_failure(waiting.back()), "ulimit -u");
    }
    BOOST_TEST(!echo(client.connect(server_address)));
    check_names(error_of(client->open_unmap_queue()), "ulimit -u");
  }
  for (const auto& peer : waiting) {
    BOOST_TEST(!echo(peer));
  }
  BOOST_TEST(client.actor_restarts() == 0U);
  check_unharmed();
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(no_memory)

BOOST_FIXTURE_TEST_CASE(a_message_that_finds_no_memory_fails_alone, bystander) {
  const auto large = byte_vector(60 * mib);
  auto failures = std::array<error, 3>{};
  {
    const auto little = lowered_limit{RLIMIT_DATA, data_bytes() + 16 * mib};
    failures = {error_of(to_server.deliver(checked_id, large).wait()),
                error_of(to_server.send_tagged(1, large).wait()),
                error_of(to_server.call(echo_id, large).wait())};
  }
  for (const auto& why : failures) {
    check_names(why, "ulimit -v");
  }
  check_names(server.await(event_kind::delivery_failed).cause, "ulimit -v");
  check_unharmed();
}

BOOST_AUTO_TEST_CASE(a_session_that_cannot_map_its_buffers_pauses_and_loses_nothing) {
  const auto pair = connected_pair{};
  const auto small = pattern({}, kib);
  const auto sent = outcome{};
  pause(pair.server, pair.to_client); // So that it has to keep what comes.
  {
    const auto none = lowered_limit{RLIMIT_DATA, data_bytes() + 900 * kib};
    must(pair.to_server.send(checked_id, small, sent));
    eventually([&] { return pair.to_client.info().last_error.cause() == errc::limit_reached; });
  }
  pair.to_client.resume_delivery();
  sent.must_succeed();
  BOOST_TEST(pair.server.await_messages(1).messages == 1U);
  BOOST_TEST(pair.client.count(event_kind::reset) == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_large_operation_that_its_target_cannot_keep_costs_no_link, bystander) {
  const auto pool = must(server->allocate_region(mib, {.access = rights::all}));
  const auto large = pattern({}, 200 * kib);
  auto failure = error{};
  {
    const auto little = lowered_limit{RLIMIT_DATA, data_bytes() + 900 * kib};
    failure = error_of(to_server.put(large, pool.descriptor(), 0).wait());
  }
  check_names(failure, "ulimit -v");
  check_unharmed();
}

BOOST_AUTO_TEST_CASE(a_limit_on_file_sizes_fails_shared_memory_and_raises_no_signal) {
  const auto little = lowered_limit{RLIMIT_FSIZE, mib};
  const auto owner = must(runtime::start());
  check_names(error_of(owner.allocate_region(2 * mib)), "ulimit -f");
}

BOOST_FIXTURE_TEST_CASE(with_the_heap_gone_calls_give_errors_and_destructors_finish, bystander) {
  auto doomed = std::optional{must(runtime::start())};
  auto bytes = std::array<std::byte, 8>{};
  const auto large = byte_vector(mib);
  auto failures = std::array<error, 4>{};
  {
    const auto no_more = lowered_limit{RLIMIT_DATA, data_bytes()};
    const auto hog = heap_hog{};
    failures[3] = error_of(to_server.call(echo_id, bytes, {.timeout = 1h}).wait());
    failures[0] = error_of(to_server.send(checked_id, large));
    failures[1] = error_of(to_server.receive(bytes).then([](const auto& /*never*/) {}));
    doomed.reset();
    const auto what_that_freed = heap_hog{};
    detail::make_way_for_allocation(); // As if a recovery had needed the reserve.
    const auto the_reserve = heap_hog{};
    failures[2] = error_of(client->connect(server_address));
  }
  for (const auto& why : failures) {
    BOOST_TEST_CONTEXT("call " << &why - failures.data()) {
      check_names(why, "ulimit -v");
    }
  }
  BOOST_TEST(!echo(client.connect(server_address)));
}

BOOST_FIXTURE_TEST_CASE(without_mappings_only_what_needs_one_fails, bystander) {
  std::size_t most = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> most;
  if (most > 2'000'000) {
    BOOST_TEST_MESSAGE("vm.max_map_count is too high to be reached");
    return;
  }
  auto failure = error{};
  {
    const auto hog = mapping_hog{most + 2};
    auto made = std::vector<region>{};
    while (!failure && made.size() < 10) {
      failure = error_of(
          server->allocate_region(mib).map([&](region one) { made.push_back(std::move(one)); }));
    }
  }
  check_names(failure, "vm.max_map_count");
  check_unharmed();
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(many_mappings)

BOOST_AUTO_TEST_CASE(registering_reads_no_more_for_them_and_still_checks_the_memory) {
  constexpr std::size_t count = 10'000;
  const auto owner = node{};
  const auto hog = mapping_hog{count};
  const auto writable = hog.page(count - 1);
  mprotect(writable.data(), writable.size(), PROT_READ | PROT_WRITE);
  const auto code = [&](std::span<std::byte> bytes, rights access) {
    return code_of(owner->register_region(bytes, {.access = access}));
  };

  for (const bool old_kernel : {false, true}) {
    if (old_kernel) {
      forbid_system_call(SYS_ioctl); // No PROCMAP_QUERY.
    }
    const auto before = bytes_read_by_this_thread();
    BOOST_TEST(code(writable, rights::all) == errc::none);
    BOOST_TEST(code(hog.page(count - 2), rights::remote_read) == errc::none);
    BOOST_TEST(code(hog.page(count - 2), rights::all) == errc::read_only_memory);
    // The whole list has 50 bytes for each mapping.
    BOOST_TEST(bytes_read_by_this_thread() - before < count * 50 / 4);

    BOOST_TEST(code({hog.page(count - 2).data(), 8 * kib}, rights::all) == errc::read_only_memory);
    BOOST_TEST(code(hog.page(count - 3), rights::none) == errc::unmapped_memory);
  }

  // Still as on an old kernel. Its pages are those of a file, which a write would make private.
  const auto file = detail::descriptor::open(::memfd_create, "pages", MFD_CLOEXEC);
  BOOST_REQUIRE(ftruncate(file.get(), 4 * kib) == 0);
  const auto page = hog.page(count - 1);
  BOOST_REQUIRE(mmap(page.data(), page.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
                     file.get(), 0) == page.data());
  BOOST_TEST(code(page, rights::remote_read) == errc::none);
  BOOST_REQUIRE(write(file.get(), "x", 1) == 1);
  BOOST_TEST((page.front() == std::byte{'x'}));
}

BOOST_AUTO_TEST_SUITE_END()
