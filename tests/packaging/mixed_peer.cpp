// One end of a session between two builds. It uses only the API of the first release.
//
//   mixed_peer serve      prints its address, and serves until its input ends
//   mixed_peer ADDRESS    runs every operation against that, cutting links, and prints "passed"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <string>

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

constexpr std::uint32_t rounds = 60;
constexpr auto sizes = std::array{std::size_t{8}, 60 * kib, 200 * kib, mib};
constexpr std::size_t counter_offset = mib;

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
    const auto back = tagged ? got->source.send_tagged(got->tag, whole) : got->source.post(whole);
    const auto sent = co_await back;
    must(sent);
  }
}

int serve(const runtime_options& options) {
  auto delivered = std::uint32_t{0};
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
                 begin(peer.post(bytes)), begin(peer.put(bytes, remote, 0))};
  auto echoed = begin(peer.call(echo_id, bytes, {.timeout = 60s}));
  auto added = begin(peer.fetch_atomic<std::uint64_t>(atomic_op::add, remote, counter_offset, 1));
  peer.drop_link();
  std::ranges::for_each(sends, &std::future<void>::get);
  require(std::ranges::equal(echoed.get().bytes(), bytes), "a reply is damaged");
  require(added.get() == round, "an atomic was lost or applied twice");
  require(tagged.get().tag == round && posted.get().size == bytes.size(), "a receipt is wrong");

  auto read = begin(peer.get(landed[2], remote, 0));
  peer.drop_link();
  read.get();
  require(std::ranges::count(landed, bytes) == 3, "a receive or a get is damaged");
  const auto swapped =
      peer.fetch_compare_swap<std::uint32_t>(remote, counter_offset + 8, round, round + 1).wait();
  require(must(swapped) == round, "a compare-and-swap found the wrong word");

  const auto refused = peer.put(bytes, remote, 2 * mib).wait();
  require(!refused && refused.error().code() == errc::out_of_bounds, "a stray put was not refused");
  must(peer.flush().wait());
}

int drive(const runtime_options& options, const std::string& address) {
  const auto node = must(runtime::start(options));
  const auto peer = must(node.connect(address));
  const auto packed = must(peer.call(region_id, {}).wait());
  const auto remote = must(region_descriptor::unpack(packed.bytes()));
  for (std::uint32_t round = 0; round < rounds; ++round) {
    run_round(peer, remote, round);
  }
  require(matches(must(peer.call(count_id, {}).wait()).bytes(), {0, rounds}),
          "a message is missing");
  require(peer.info().reconnects >= rounds / 2, "the links were not cut");
  std::cout << "passed on " << to_string(peer.info().link) << '\n';
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  require(argc == 2, "usage: mixed_peer serve|ADDRESS");
  auto options = runtime_options{};
  must(read_config_environment(options));
  const auto role = std::string{argv[1]};
  return role == "serve" ? serve(options) : drive(options, role);
}
