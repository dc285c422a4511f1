// A program of its own, since it replaces the allocator.

#include <cstdlib>
#include <new>

#include <boost/test/unit_test.hpp>

#include "support/node.hpp"

namespace {

thread_local std::size_t allocations = 0;

} // namespace

void* operator new(std::size_t size) {
  ++allocations;
  auto* block = std::malloc(std::max<std::size_t>(size, 1));
  return block != nullptr ? block : throw std::bad_alloc{};
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  ++allocations;
  const auto step = static_cast<std::size_t>(alignment);
  auto* block = std::aligned_alloc(step, (size / step + 1) * step);
  return block != nullptr ? block : throw std::bad_alloc{};
}

[[gnu::noinline]] void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

namespace weft::test {
namespace {

/// Both ends on this thread, so that it sees all that they allocate.
struct turned_pair {
  turned_pair() {
    server.on_message(
        spare_id, [](message /*arrived*/) {},
        [this](const endpoint& /*from*/, std::size_t /*size*/) { return receive_buffer{landing}; });
    server.on_call(spare_id, [](request asked) { asked.reply(asked.bytes()); });
  }

  static runtime start() {
    auto options = test_options();
    options.name = "longer than a string holds in place";
    options.threads = threading::host_turned;
    options.close_timeout = {};
    return must(runtime::start(options));
  }

  /// What `start_one` allocates once it is in its stride, for long enough that every timer fires.
  template <class Start>
  std::size_t steady_allocations(const Start& start_one) {
    const auto run_for = [&](duration length) {
      const auto before = allocations;
      for (const auto end = std::chrono::steady_clock::now() + length;
           std::chrono::steady_clock::now() < end;) {
        open = 8;
        for (int count = 0; count < 8; ++count) {
          must(start_one([this](const auto& outcome) {
            --open;
            failed = failed || !outcome;
          }));
        }
        eventually([&] { return client.shard().poll(), server.shard().poll(), open == 0; });
      }
      return allocations - before;
    };
    run_for(std::chrono::milliseconds{300});
    const auto count = run_for(std::chrono::milliseconds{600});
    BOOST_TEST(!failed);
    return count;
  }

  byte_vector small = pattern({}, 32);
  byte_vector large = pattern({}, 100 * kib);
  byte_vector landing = large;
  int open = 0;
  bool failed = false;
  runtime server = start();
  runtime client = start();
  region target = must(server.register_region(landing, {rights::all}));
  endpoint peer = must(client.connect(to_string(must(server.listen("127.0.0.1:0")))));
};

BOOST_FIXTURE_TEST_SUITE(steady_state, turned_pair)

BOOST_AUTO_TEST_CASE(messages_allocate_nothing) {
  const auto before = allocations;
  for (const auto* bytes : {&small, &large}) {
    BOOST_TEST(steady_allocations([&](auto done) { return peer.send(spare_id, *bytes, done); }) ==
               0U);
  }
  BOOST_TEST(allocations > before); // The counting works: making the link has allocated.
}

BOOST_AUTO_TEST_CASE(small_calls_puts_gets_and_atomics_allocate_nothing) {
  const auto& remote = target.descriptor();
  BOOST_TEST(steady_allocations([&](auto done) { return peer.call(spare_id, small).then(done); }) ==
             0U);
  BOOST_TEST(steady_allocations([&](auto done) { return peer.put(small, remote, 0).then(done); }) ==
             0U);
  BOOST_TEST(steady_allocations([&](auto done) { return peer.get(small, remote, 0).then(done); }) ==
             0U);
  BOOST_TEST(steady_allocations([&](auto done) {
               return peer.fetch_atomic<std::uint64_t>(atomic_op::add, remote, 0, 1).then(done);
             }) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
