// The other end of the stress tests: stress_peer ADDRESS local|remote. It prints where it listens,
// obeys peer_orders.hpp, and leaves in order when its standard input ends.

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iostream>
#include <limits>

#include "stress/peer_orders.hpp"
#include "stress/presence.hpp"
#include "support/node.hpp"

using namespace weft;
using namespace weft::test;

namespace {

std::vector<std::uint64_t> words_of(const message& order) {
  auto words = std::vector<std::uint64_t>(order.bytes().size() / sizeof(std::uint64_t));
  std::ranges::copy(order.bytes(), std::as_writable_bytes(std::span{words}).begin());
  return words;
}

void stream(message order) {
  const auto words = words_of(order);
  std::ignore = start_stream(order.endpoint(), {{static_cast<std::uint32_t>(words.at(0)), 0},
                                                words.at(1),
                                                {words.begin() + 2, words.end()}});
}

void die_packing(message order) {
  must(order.endpoint().send_packed(checked_id, words_of(order).at(0), [](auto bytes) {
    fill(bytes.first(bytes.size() / 2), {});
    std::ignore = std::raise(SIGKILL);
  }));
}

task<> add_every(std::shared_ptr<request> order, region_descriptor counter,
                 std::span<std::uint64_t> found, std::size_t first, std::size_t step) {
  const auto& peer = order->endpoint();
  for (auto index = first; index < found.size(); index += step) {
    found[index] = must(co_await peer.fetch_atomic<std::uint64_t>(atomic_op::add, counter, 0, 1));
  }
}

void add_ones(request order) {
  constexpr std::size_t in_flight = 32;
  const auto counter = must(region_descriptor::unpack(order.bytes().subspan(sizeof(label))));
  const auto found = std::make_shared<std::vector<std::uint64_t>>(label_of(order.bytes()).index);
  // The last lane to end lets go of it, which replies.
  const auto pending =
      std::shared_ptr<request>{new request{std::move(order)}, [found](request* ended) {
                                 ended->reply(std::as_bytes(std::span{*found}));
                                 delete ended;
                               }};
  for (std::size_t lane = 0; lane < in_flight; ++lane) {
    spawn(add_every(pending, counter, *found, lane, in_flight));
  }
}

task<> send_tagged(endpoint peer, std::uint64_t tag, std::size_t size) {
  const auto bytes = pattern({static_cast<std::uint32_t>(tag), 0}, size);
  std::ignore = co_await peer.send_tagged(tag, bytes); // The receiver judges it.
}

std::uint64_t punch(const orders::ticket& given) {
  auto file = std::ofstream{
      "/proc/" + std::to_string(given.process) + "/fd/" + std::to_string(given.descriptor),
      std::ios::app};
  file << std::to_string(given.number) + "\n";
  return given.number;
}

task<> echo_items(decltype(orders::echo_items)::server served) {
  while (auto item = (co_await served.read()).value()) {
    must(co_await served.write(std::move(*item)));
  }
}

void obey(const node& self) {
  serve(*self, orders::punch, punch);
  serve(*self, orders::echo_items, echo_items);
  self->on_call(orders::echo, [](request order) { order.reply(order.bytes()); });
  self->on_message(orders::send_tagged, [](message order) {
    const auto words = words_of(order);
    spawn(send_tagged(order.endpoint(), words.at(0), words.at(1)));
  });
  self->on_call(orders::add_ones, add_ones);
  self->on_call(orders::lend_region, [&self, lent = std::vector<region>{}](request order) mutable {
    lent.push_back(must(self->allocate_region(mib, {rights::remote_read | rights::remote_write})));
    fill(lent.back().bytes(), {});
    order.reply(lent.back().descriptor().pack());
  });
  const auto held = std::make_shared<loan>();
  self->on_message(orders::hold, [held](message lent) { *held = lent.borrow(); });
  self->on_call(orders::give_back, [held](request order) {
    const auto kept = std::exchange(*held, {});
    order.reply(kept.is_intact() ? kept.bytes() : std::span<const std::byte>{});
  });
  self->on_message(orders::stream, stream);
  self->on_message(orders::die_packing, die_packing);
  self->on_message(orders::pause, [](message order) { order.endpoint().pause_delivery(); });
  self->on_message(orders::confirm, [received = self.received()](message order) {
    const auto sum = received.get();
    if (!sum.fault.empty() || sum.messages != words_of(order).at(0)) {
      std::cerr << "the peer has " << sum.messages << " messages; " << sum.fault << '\n';
      fail("not confirmed");
    }
  });
  self->on_message(orders::dial, [&self, latest = endpoint{}](message order) mutable {
    const auto words = words_of(order);
    dawdle(duration{words.at(1)});
    latest = must(
        self->connect("127.0.0.1:" + std::to_string(words.at(0)), {.channel = orders::channel}));
    must(latest.send(spare_id, pattern({0, static_cast<std::uint32_t>(words.at(2))})));
  });
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments = std::span{argv, static_cast<std::size_t>(argc)};
  if (arguments.size() != 3) {
    std::cerr << "usage: stress_peer ADDRESS local|remote\n";
    return 2;
  }
  // A frozen peer would never see its input end if the test died.
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  auto options = narrow_options();
  options.allow_unauthenticated = true; // For the address in a test's own network namespace.
  const auto self = node{options};
  if (arguments[2] == std::string_view{"remote"}) {
    hide_presence();
  }
  obey(self);
  std::cout << self.listen(arguments[1]) << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "stress_peer: " << failure.what() << '\n';
  return 1;
}
