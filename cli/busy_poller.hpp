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
    const bool worked =
        empty_turns_ < patience_turns ? shard_.poll() : shard_.wait(std::chrono::milliseconds{50});
    empty_turns_ = worked ? 0 : empty_turns_ + 1;
  }

private:
  static constexpr std::size_t patience_turns = 8192;

  shard shard_;
  std::size_t empty_turns_ = 0;
};

} // namespace weft::cli
