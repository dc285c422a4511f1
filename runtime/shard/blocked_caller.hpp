#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/shard/shard_driver.hpp"

namespace weft::detail {

/// A host's thread that is about to block for something that a shard does. Handing the work to
/// weft's thread and being woken by it costs many times a round trip through shared memory, so it
/// takes the shard if it can, and does the I/O itself for as long as the shard would spin.
///
/// With `own_threads` it only borrows the shard, and gives it back as soon as a handler or a
/// callback is due. With `host_first` it takes whole turns. With `host_turned` it takes none.
class blocked_caller {
public:
  explicit blocked_caller(shard_driver& driver) : driver_{&driver}, has_shard_{take_shard()} {}
  blocked_caller(const blocked_caller&) = delete;
  blocked_caller& operator=(const blocked_caller&) = delete;
  ~blocked_caller() { give_shard_back(); }

  [[nodiscard]] bool has_shard() const noexcept { return has_shard_; }

  /// Turns the shard until `is_done()`, or until it is no use going on. Then gives it back.
  template <class Done>
  void turn_until(const Done& is_done) {
    auto done = is_done();
    for (auto going = has_shard_; going && !done; done = is_done()) {
      going = turn();
    }
    give_shard_back();
    if (!done) {
      driver_->hand_over();
    }
  }

  /// Sleeps while `word` is `expected`.
  void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t expected);

private:
  [[nodiscard]] bool take_shard();
  [[nodiscard]] bool borrow_shard();

  /// False if the caller should sleep instead.
  [[nodiscard]] bool turn();
  void give_shard_back();

  shard_driver* driver_;
  bool has_shard_;
};

} // namespace weft::detail
