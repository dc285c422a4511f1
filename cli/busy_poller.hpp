#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include <weft/shard.hpp>

namespace weft::cli {

/// Turns a shard flat out while its peer keeps up. After a run of empty turns it lets the shard
/// decide when to spin and when to sleep, since the peer may be waiting for this very core.
class busy_poller {
public:
  explicit busy_poller(shard target) noexcept : shard_{std::move(target)} {}

  void turn() {
    const bool worked =
        empty_turns_ >= patient_turns ? shard_.wait(std::chrono::milliseconds{50}) : shard_.poll();
    empty_turns_ = worked ? 0 : empty_turns_ + 1;
  }

private:
  static constexpr std::size_t patient_turns = 2;

  shard shard_;
  std::size_t empty_turns_ = 0;
};

} // namespace weft::cli
