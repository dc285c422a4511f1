#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <string>
#include <thread>

#include <weft/services.hpp>

#include "operations/rig.hpp"

namespace weft::test {

using namespace std::chrono_literals;

inline constexpr auto shout = method<std::string, std::string>{1, "test.shout"};
inline constexpr auto add_one = method<std::uint64_t, std::uint64_t>{2, "test.add_one", idempotent};
inline constexpr auto raw_id = message_id{9};

/// Runs a task from this thread, and waits for it.
template <class T>
T finish(task<T> work, place where = place::current()) {
  auto ended = spawn(std::move(work));
  if (ended.wait_for(patience()) != std::future_status::ready) {
    fail("gave up waiting", where);
  }
  return ended.get();
}

/// Starts any kind of operation. The test can then wait for its result.
template <class Operation>
[[nodiscard]] auto launch(Operation operation) {
  return spawn([](Operation kept) -> task<result<typename Operation::value_type>> {
    co_return co_await kept;
  }(std::move(operation)));
}

template <class T>
[[nodiscard]] bool is_ready(const std::future<T>& ended) {
  return ended.wait_for(0s) == std::future_status::ready;
}

/// As eventually(), for a state that takes a while and whose look costs a lock.
template <class Ready>
void before_long(Ready ready, place where = place::current()) {
  eventually([&] { return ready() || (std::this_thread::sleep_for(1ms), false); }, where);
}

/// Keeps the requests for `raw_id` unanswered.
struct held_requests {
  explicit held_requests(const domain& node, message_id id = raw_id) {
    node.on_call(id, [all = kept](request asked) {
      all.with([&](auto& list) { list.push_back(std::make_shared<request>(std::move(asked))); });
    });
  }

  [[nodiscard]] std::shared_ptr<request> await(std::size_t nth = 1) const {
    return kept.until([=](const auto& list) { return list.size() >= nth; }).at(nth - 1);
  }

  watched<std::vector<std::shared_ptr<request>>> kept;
};

} // namespace weft::test
