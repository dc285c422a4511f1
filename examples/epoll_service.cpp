// A service that turns weft from its own epoll loop.
//
// weft starts no shard thread here: its descriptor sits in the service's epoll set, beside a timer.
// Handlers run inside poll(), so they share the loop's state without a lock. The service keeps each
// call until the timer's next tick, as one that commits in groups would, and then answers them all.

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <future>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <weft/weft.hpp>

namespace {

constexpr weft::message_id echo_id{1};
constexpr int call_count = 10;

template <class T>
T must(weft::result<T> outcome) {
  if (!outcome) {
    throw std::runtime_error{outcome.error().message()};
  }
  return *std::move(outcome);
}

int must(int status) {
  if (status < 0) {
    throw std::system_error{errno, std::generic_category()};
  }
  return status;
}

void watch(int epoll, int descriptor) {
  auto wanted = epoll_event{.events = EPOLLIN, .data = {.fd = descriptor}};
  must(::epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &wanted));
}

/// Turns `shard`, and calls `on_tick` every 5 ms until that says false.
template <class Tick>
void run_loop(const weft::shard& shard, Tick on_tick) {
  constexpr auto period = itimerspec{.it_interval = {0, 5'000'000}, .it_value = {0, 5'000'000}};
  const int timer = must(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  must(::timerfd_settime(timer, 0, &period, nullptr));
  const int epoll = must(::epoll_create1(EPOLL_CLOEXEC));
  watch(epoll, timer);
  watch(epoll, shard.descriptor());

  for (bool running = true; running;) {
    shard.poll();
    // Sleep only if arm() agrees. Otherwise just look, so that a busy weft cannot starve the timer.
    auto ready = epoll_event{};
    if (::epoll_wait(epoll, &ready, 1, shard.arm() ? -1 : 0) == 1 && ready.data.fd == timer) {
      std::uint64_t ticks = 0;
      must(static_cast<int>(::read(timer, &ticks, sizeof ticks)));
      running = on_tick();
    }
  }
  ::close(epoll);
  ::close(timer);
}

/// An ordinary client, whose runtime has a thread of its own, so it may block.
bool run_client(const weft::address& where) {
  const auto node = must(weft::runtime::start());
  const auto service = must(node.connect(to_string(where)));
  for (int number = 0; number < call_count; ++number) {
    const auto text = "record " + std::to_string(number);
    const auto sent = std::as_bytes(std::span{text});
    const auto reply =
        must(service.call(echo_id, sent, {.timeout = std::chrono::seconds{30}}).wait());
    if (!std::ranges::equal(reply.bytes(), sent)) {
      return false;
    }
  }
  return true;
}

} // namespace

int main() try {
  auto waiting = std::vector<weft::request>{}; // Before the runtime, whose handler uses it.
  const auto node = must(weft::runtime::start({.threads = weft::threading::host_turned}));
  node.on_call(echo_id, [&](weft::request call) { waiting.push_back(std::move(call)); });
  auto client = std::async(std::launch::async, run_client, must(node.listen("127.0.0.1:0")));

  int answered = 0;
  run_loop(node.shard(), [&] {
    for (auto& call : std::exchange(waiting, {})) {
      call.reply(call.bytes());
      ++answered;
    }
    return client.wait_for(std::chrono::seconds{0}) != std::future_status::ready;
  });
  std::cout << "answered " << answered << " calls\n";
  return client.get() && answered == call_count ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
