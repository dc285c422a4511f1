// One end of a session between two builds. It builds with the API of the first release.
//
//   mixed_peer SCRIPT serve      prints its address, and serves until its input ends
//   mixed_peer SCRIPT ADDRESS    runs the script against that, cutting links, and prints "passed"
//
// The script `operations` runs every operation. In `unexpected`, each end in turn sends tagged
// messages that find no receive and do not fit the receive budget. In `newer`, the client uses
// what the first release lacks.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <iostream>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include <weft/config.hpp>
#include <weft/weft.hpp>

#include "support/pattern.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr auto numbered_id = message_id{1};
constexpr auto echo_id = message_id{1};
constexpr auto region_id = message_id{2};
constexpr auto count_id = message_id{3};
constexpr auto fail_id = message_id{4};
constexpr auto hold_id = message_id{5};
constexpr auto is_stopped_id = message_id{6};
constexpr auto grant_id = message_id{7};
constexpr auto unhandled_id = message_id{8};

constexpr std::uint32_t rounds = 60;
constexpr auto sizes = std::array{std::size_t{8}, 60 * kib, 200 * kib, mib};
constexpr std::size_t counter_offset = mib;
constexpr std::size_t scratch_offset = mib + kib;

constexpr std::uint32_t oversized_count = 3;
constexpr std::size_t oversized_bytes = 2 * mib;

void require(bool promise, const std::string& broken) {
  if (!promise) {
    std::cerr << broken << '\n';
    std::_Exit(1);
  }
}

template <class T>
T must(result<T> outcome) {
  require(outcome.has_value(), outcome ? "" : outcome.error().message());
  if constexpr (!std::is_void_v<T>) {
    return std::move(*outcome);
  }
}

template <class T>
bool fails_with(errc code, const result<T>& outcome) {
  return !outcome && outcome.error().code() == code;
}

template <class Condition>
void wait_until(const Condition& holds, const std::string& broken) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!holds()) {
    require(std::chrono::steady_clock::now() < deadline, broken);
    std::this_thread::sleep_for(1ms);
  }
}

/// Sends each posted or tagged message back as it came.
task<> reflect(domain home, bool tagged) {
  auto bytes = byte_vector(mib);
  while (true) {
    const auto next =
        tagged ? home.receive_tagged({0, ~std::uint64_t{0}}, bytes) : home.receive(bytes);
    const auto got = co_await next;
    if (!got) {
      co_return;
    }
    const auto whole = std::span{bytes}.first(got->size);
    const auto options = operation_options{.data = got->data};
    const auto back = tagged ? got->source.send_tagged(got->tag, whole, options)
                             : got->source.post(whole, options);
    const auto sent = co_await back;
    must(sent);
  }
}

int serve(const runtime_options& options) {
  auto delivered = std::uint32_t{0};
  auto held = std::optional<request>{};
  const auto node = must(runtime::start(options));
  const auto pool = must(node.allocate_region(2 * mib, {.access = rights::all}));
  node.on_message(numbered_id, [&delivered](message arrived) {
    require(matches(arrived.bytes(), {0, delivered++}), "a message is damaged or out of order");
    if (delivered % 7 == 0) {
      arrived.endpoint().drop_link();
    }
  });
  node.on_call(echo_id, [](request asked) { asked.reply(asked.bytes()); });
  node.on_call(region_id,
               [packed = pool.descriptor().pack()](request asked) { asked.reply(packed); });
  node.on_call(count_id, [&delivered](request asked) {
    const auto count = pattern({0, delivered});
    asked.reply(count);
  });
  node.on_call(fail_id, [](request asked) { asked.fail(error{errc::limit_reached}); });
  node.on_call(hold_id, [&held](request asked) { held = std::move(asked); });
  node.on_call(is_stopped_id, [&held](request asked) {
    const auto answer = byte_vector(held && held->stop_token().stop_requested() ? 1 : 0);
    asked.reply(answer);
  });
  // Each call revokes the grant of the call before.
  node.on_call(grant_id, [pool, granted = std::optional<grant>{}](request asked) mutable {
    granted = must(pool.grant(asked.endpoint(), scratch_offset, kib, rights::remote_read));
    const auto packed = granted->descriptor().pack();
    asked.reply(packed);
  });
  spawn(reflect(node, true));
  spawn(reflect(node, false));
  std::cout << to_string(must(node.listen("127.0.0.1:0"))) << std::endl;
  std::cin.get();
  return 0;
}

template <class T>
std::future<T> begin(pending<T> operation) {
  return spawn([](pending<T> wanted) -> task<T> {
    auto outcome = co_await wanted;
    co_return must(std::move(outcome));
  }(std::move(operation)));
}

void run_round(const endpoint& peer, const region_descriptor& remote, std::uint32_t round) {
  const auto bytes = pattern({0, round}, sizes.at(round % sizes.size()));
  auto landed =
      std::array{byte_vector(bytes.size()), byte_vector(bytes.size()), byte_vector(bytes.size())};
  auto tagged = begin(peer.receive_tagged({round}, landed[0]));
  auto posted = begin(peer.receive(landed[1]));
  auto sends =
      std::array{begin(peer.deliver(numbered_id, bytes)), begin(peer.send_tagged(round, bytes)),
                 begin(peer.post(bytes, {.data = round})), begin(peer.put(bytes, remote, 0))};
  auto echoed = begin(peer.call(echo_id, bytes, {.timeout = 60s}));
  auto added = begin(peer.fetch_atomic<std::uint64_t>(atomic_op::add, remote, counter_offset, 1));
  peer.drop_link();
  std::ranges::for_each(sends, &std::future<void>::get);
  require(std::ranges::equal(echoed.get().bytes(), bytes), "a reply is damaged");
  require(added.get() == round, "an atomic was lost or applied twice");
  const auto plain = posted.get();
  require(tagged.get().tag == round && plain.size == bytes.size() && plain.data == round,
          "a receipt is wrong");

  auto read = begin(peer.get(landed[2], remote, 0));
  peer.drop_link();
  read.get();
  require(std::ranges::count(landed, bytes) == 3, "a receive or a get is damaged");
  const auto swapped =
      peer.fetch_compare_swap<std::uint32_t>(remote, counter_offset + 8, round, round + 1).wait();
  require(must(swapped) == round, "a compare-and-swap found the wrong word");

  const auto refused = peer.put(bytes, remote, 2 * mib).wait();
  require(fails_with(errc::out_of_bounds, refused), "a stray put was not refused");
  must(peer.flush().wait());
}

/// Batches, a fence, and the atomics that fetch nothing.
void run_batches(const endpoint& peer, const region_descriptor& remote, std::uint32_t round) {
  const auto small = pattern({1, round}, 100);
  const auto large = pattern({2, round}, 100 * kib);
  auto small_copy = byte_vector(small.size());
  auto large_copy = byte_vector(large.size());
  const auto puts = std::array{put_part{small, remote, scratch_offset}, put_part{large, remote, 0}};
  const auto gets =
      std::array{get_part{small_copy, remote, scratch_offset}, get_part{large_copy, remote, 0}};
  constexpr auto word = counter_offset + 16;
  auto started = std::array{
      begin(peer.put(puts)), begin(peer.get(gets, {.fence = true})),
      begin(peer.atomic<std::uint32_t>(atomic_op::add, remote, word, 1)),
      begin(peer.compare_swap<std::uint32_t>(remote, word, 2 * round + 1, 2 * round + 2))};
  peer.drop_link();
  std::ranges::for_each(started, &std::future<void>::get);
  require(small_copy == small && large_copy == large, "a batch is damaged");
  const auto found = peer.fetch_atomic<std::uint32_t>(atomic_op::add, remote, word, 0).wait();
  require(must(found) == 2 * round + 2, "an atomic without a fetch was lost or applied twice");
}

void run_failing_calls(const endpoint& peer) {
  require(fails_with(errc::remote_error, peer.call(fail_id, {}).wait()), "a failure was lost");
  require(fails_with(errc::no_handler, peer.call(unhandled_id, {}).wait()),
          "a call found a handler");

  auto stop = std::stop_source{};
  auto ended = std::promise<bool>{};
  must(peer.call(hold_id, {}, {.stop = stop.get_token()}).then([&ended](const result<parcel>& got) {
    ended.set_value(got.has_value());
  }));
  const auto is_stopped = [&] {
    return !must(peer.call(is_stopped_id, {}).wait()).bytes().empty();
  };
  require(!is_stopped(), "a call was cancelled too soon");
  stop.request_stop();
  require(!ended.get_future().get(), "a cancelled call succeeded");
  wait_until(is_stopped, "the handler did not hear that its call was cancelled");
}

void run_grants(const endpoint& peer) {
  const auto next_grant = [&] {
    return must(region_descriptor::unpack(must(peer.call(grant_id, {}).wait()).bytes()));
  };
  auto bytes = byte_vector(100);
  const auto granted = next_grant();
  must(peer.get(bytes, granted, 0).wait());
  require(matches(bytes, {1, rounds - 1}), "a get through a grant is damaged");
  require(fails_with(errc::access_denied, peer.put(bytes, granted, 0).wait()),
          "a put went through a grant for reading");
  next_grant();
  wait_until([&] { return fails_with(errc::invalid_key, peer.get(bytes, granted, 0).wait()); },
             "a revoked grant still works");
}

int drive(const runtime_options& options, const std::string& address) {
  const auto node = must(runtime::start(options));
  const auto peer = must(node.connect(address));
  const auto packed = must(peer.call(region_id, {}).wait());
  const auto remote = must(region_descriptor::unpack(packed.bytes()));
  for (std::uint32_t round = 0; round < rounds; ++round) {
    run_round(peer, remote, round);
    run_batches(peer, remote, round);
  }
  run_failing_calls(peer);
  run_grants(peer);
  require(matches(must(peer.call(count_id, {}).wait()).bytes(), {0, rounds}),
          "a message is missing");
  require(peer.info().reconnects >= rounds / 2, "the links were not cut");
  std::cout << "passed on " << to_string(peer.info().link) << '\n';
  return 0;
}

#if __has_include(<weft/transfer.hpp>)
int drive_newer(const runtime_options& options, const std::string& address) {
  const auto node = must(runtime::start(options));
  const auto peer = must(node.connect(address));
  const auto remote =
      must(region_descriptor::unpack(must(peer.call(region_id, {}).wait()).bytes()));
  const auto pool = must(node.allocate_region(mib, {.access = rights::remote_read}));
  const auto halves = std::array<std::span<const std::byte>, 2>{pool.bytes().first(1001),
                                                                pool.bytes().subspan(1001)};

  const auto parts = std::array{put_part{halves[1], remote, 0}};
  require(fails_with(errc::unsupported, peer.run(must(transfer::put(parts))).wait()),
          "a transfer was sent to a peer without transfers");
  std::ranges::copy(pattern({0, 0}, mib), pool.bytes().begin());
  must(peer.lend(numbered_id, must(pool.slice(0, mib))).wait());
  std::ranges::copy(pattern({0, 1}, mib), pool.bytes().begin());
  must(peer.deliver(numbered_id, must(buffer_list<const std::byte>::of(halves))).wait());
  require(matches(must(peer.call(count_id, {}).wait()).bytes(), {0, 2}), "a message is missing");

  // Release 0.1 takes no chunk that crosses its ranges.
  must(peer.put(must(buffer_list<const std::byte>::of(halves)), remote, 0).wait());
  auto read = byte_vector(mib);
  must(peer.get(read, remote, 0).wait());
  require(matches(read, {0, 1}), "a put from a list is damaged");

  // The middle size is large only with the metadata, which has to be left out.
  const auto extra = metadata{{"key", std::string(5000, 'v')}};
  for (const auto size : {kib, 62 * kib, mib}) {
    const auto sent = pattern({}, size);
    const auto reply = must(peer.call(echo_id, sent, {.timeout = 60s, .metadata = extra}).wait());
    require(std::ranges::equal(reply.bytes(), sent), "a call with metadata is damaged");
  }
  require(!must(query_status(address, options)).peers.at(0).dialled,
          "the status has a newer field");
  require(peer.info().reconnects == 0, "a link was dropped");
  std::cout << "passed on " << to_string(peer.info().link) << '\n';
  return 0;
}
#endif

/// Several large messages, since the budget may be passed by one, and then a small one.
void send_oversized(const endpoint& peer) {
  auto payloads = std::vector<byte_vector>{};
  auto sends = std::vector<std::future<void>>{};
  for (std::uint32_t tag = 0; tag <= oversized_count; ++tag) {
    payloads.push_back(pattern({0, tag}, tag < oversized_count ? oversized_bytes : 8));
    sends.push_back(begin(peer.send_tagged(tag, payloads.back())));
  }
  std::ranges::for_each(sends, &std::future<void>::get);
}

void receive_oversized(const endpoint& peer) {
  auto bytes = byte_vector(oversized_bytes);
  for (std::uint32_t tag = 0; tag < oversized_count; ++tag) {
    const auto has_arrived = [&] { return peer.probe(tag_pattern{tag}).has_value(); };
    wait_until(has_arrived, "a probe does not see a message that is over the budget");
    const auto reconnects = peer.info().reconnects;
    peer.drop_link();
    wait_until([&] { return peer.info().reconnects > reconnects && has_arrived(); },
               "a message that is over the budget did not survive a cut");
    require(!peer.probe(tag_pattern{oversized_count}),
            "a message went past ones that cannot be deferred");
    const auto got = must(peer.receive_tagged({tag}, bytes).wait());
    require(got.size == bytes.size() && matches(bytes, {0, tag}), "a large message is damaged");
  }
  const auto last = must(peer.receive_tagged({oversized_count}, bytes).wait());
  require(matches(std::span{bytes}.first(last.size), {0, oversized_count}),
          "the message that waited in line is damaged");
}

int serve_unexpected(const runtime_options& options) {
  auto dialled = std::promise<endpoint>{};
  const auto node = must(runtime::start(options));
  node.on_message(numbered_id, [&dialled](message hello) { dialled.set_value(hello.endpoint()); });
  std::cout << to_string(must(node.listen("127.0.0.1:0"))) << std::endl;
  const auto peer = dialled.get_future().get();
  send_oversized(peer);
  receive_oversized(peer);
  std::cin.get();
  return 0;
}

int drive_unexpected(const runtime_options& options, const std::string& address) {
  const auto node = must(runtime::start(options));
  const auto peer = must(node.connect(address));
  must(peer.send(numbered_id, {}));
  receive_oversized(peer);
  send_oversized(peer);
  std::cout << "passed on " << to_string(peer.info().link) << '\n';
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  require(argc == 3, "usage: mixed_peer operations|unexpected|newer serve|ADDRESS");
  auto options = runtime_options{};
  must(read_config_environment(options));
  const auto role = std::string{argv[2]};
  if (std::string{argv[1]} == "unexpected") {
    require(options.receive_budget_bytes < oversized_bytes, "the messages would fit the budget");
    return role == "serve" ? serve_unexpected(options) : drive_unexpected(options, role);
  }
#if __has_include(<weft/transfer.hpp>)
  if (std::string{argv[1]} == "newer" && role != "serve") {
    return drive_newer(options, role);
  }
#endif
  return role == "serve" ? serve(options) : drive(options, role);
}
