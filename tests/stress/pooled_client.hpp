#pragma once

#include <stop_token>

#include "stress/peer_orders.hpp"

namespace weft::test {

/// The whole client: 32 lanes of calls through a pool, until `stop`. Gives the number of tickets
/// that were punched, and throws at the first call that fails.
inline task<std::uint64_t> pooled_client(pool servers, orders::ticket card, std::stop_token stop) {
  auto punched = std::atomic<std::uint64_t>{0};
  const auto lane = [&]() -> task<> {
    const auto bytes = std::vector<std::byte>(100);
    for (auto next = card; !stop.stop_requested();) {
      next.number = punched++;
      (co_await call(servers, orders::punch, next)).value();
      (co_await call(servers, orders::typed_echo, bytes)).value();
    }
  };
  auto lanes = std::vector<task<>>{};
  while (lanes.size() < 32) {
    lanes.push_back(lane());
  }
  co_await when_all(std::move(lanes));
  co_return punched;
}

} // namespace weft::test
