#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include <weft/shard.hpp>

namespace weft::cli {

/// Turns a shard flat out while its peer keeps up. After a long run of empty turns it sleeps, since
/// the peer is then dead, stopped, or waiting for this very core.
class busy_poller {
public:
  explicit busy_poller(shard target) noexcept : shard_{std::move(target)} {}

  void turn() {
    const bool worked = sleepy_ ? shard_.wait(std::chrono::milliseconds{50}) : shard_.poll();
    empty_turns_ = worked ? 0 : empty_turns_ + 1;
    if (empty_turns_ == 0) {
      sleepy_ = false;
    } else if (empty_turns_ % turns_between_clock_reads == 0) {
      const auto now = std::chrono::steady_clock::now();
      idle_since_ = empty_turns_ == turns_between_clock_reads ? now : idle_since_;
      sleepy_ = now - idle_since_ > patience;
    }
  }

private:
  static constexpr std::size_t turns_between_clock_reads = 64;
  static constexpr auto patience = std::chrono::milliseconds{2};

  shard shard_;
  std::size_t empty_turns_ = 0;
  std::chrono::steady_clock::time_point idle_since_;
  bool sleepy_ = false;
};

} // namespace weft::cli
