#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

namespace weft::detail {

/// The bytes that all of a runtime's receivers hold. When it is full, those who want more are
/// served first come, first served: freed bytes are set aside for the first in line until its
/// request fits, so neither a quicker nor a smaller request gets in front. Any thread.
class shared_budget {
public:
  /// One receiver's place. All of it is the budget's, under its mutex.
  struct turn {
    std::uint64_t ticket = 0; ///< Zero while it has no place.
    std::size_t wanted_bytes = 0;
    std::size_t granted_bytes = 0; ///< Set aside, once it has left the line.
    std::function<void()> wake;
  };

  explicit shared_budget(std::size_t limit_bytes) noexcept : limit_bytes_{limit_bytes} {}

  [[nodiscard]] std::size_t limit_bytes() const noexcept { return limit_bytes_; }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }

  /// Whether `size` fits and nobody waits, so that no turn is needed.
  [[nodiscard]] bool is_free_for(std::size_t size) const noexcept {
    return !awaited_ && fits(size);
  }

  /// True if `size` is set aside for `place`. If not, `wake` is called when it is, in the thread
  /// that makes the room. A place keeps its rank until end_turn(), whatever it asks for.
  [[nodiscard]] bool take_turn(turn& place, std::size_t size, const std::function<void()>& wake);

  /// Leaves the line, and gives up what was set aside.
  void end_turn(turn& place);

  void charge(std::size_t size) noexcept { used_bytes_ += size; }
  void release(std::size_t size);

private:
  [[nodiscard]] bool fits(std::size_t size) const noexcept {
    return size <= limit_bytes_ && used_bytes_ + granted_bytes_ <= limit_bytes_ - size;
  }

  /// Serves those whose turn it is, unlocks, and wakes them all but `asking`. True if that has
  /// been served.
  bool serve_line(std::unique_lock<std::mutex>& lock, const turn* asking = nullptr);

  std::size_t limit_bytes_;

  // Sequentially consistent: a waiter sets awaited_ and then reads used_bytes_, a release does the
  // reverse, so one of them sees the other.
  std::atomic<std::size_t> used_bytes_{0};
  std::atomic<std::size_t> granted_bytes_{0};
  std::atomic<bool> awaited_{false};

  std::mutex mutex_;
  std::uint64_t tickets_ = 0;
  std::map<std::uint64_t, turn*> line_; ///< By ticket.
};

} // namespace weft::detail
