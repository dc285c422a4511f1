#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "memreg/shared_budget.hpp"

namespace weft::detail {

class memory_budget;

/// Bytes that count against a budget until this is destroyed, which any thread may do.
class budget_charge {
public:
  budget_charge() noexcept = default;
  budget_charge(budget_charge&& other) noexcept = default;
  budget_charge& operator=(budget_charge&& other) noexcept {
    auto taken = std::move(other);
    budget_.swap(taken.budget_);
    std::swap(bytes_, taken.bytes_);
    return *this;
  }
  ~budget_charge();

private:
  friend class memory_budget;

  std::shared_ptr<memory_budget> budget_;
  std::size_t bytes_ = 0;
};

/// Counts the bytes that one receiver holds, and charges them to the runtime's `total` too, if it
/// has one. Any thread may free them; all else is for the receiver's own thread.
class memory_budget : public std::enable_shared_from_this<memory_budget> {
public:
  /// One allocation of up to `oversize_bytes` may pass the limit, if that has not been reached.
  explicit memory_budget(std::size_t limit_bytes, std::shared_ptr<shared_budget> total = {},
                         std::size_t oversize_bytes = 0) noexcept
      : limit_bytes_{limit_bytes}, oversize_bytes_{oversize_bytes}, total_{std::move(total)} {}

  /// Uninitialised memory, charged until its last owner goes. `kept_beside` is charged with it, for
  /// what the caller keeps elsewhere. It does not check the limit. Throws std::bad_alloc.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t size, std::size_t kept_beside = 0);

  /// The same for memory that the caller has already.
  [[nodiscard]] budget_charge charge(std::size_t size);

  /// Whether `memory` came from allocate().
  [[nodiscard]] static bool allocated(const std::shared_ptr<void>& memory) noexcept;

  /// Stops charging for `memory`, if it came from allocate(). One thread at a time may do that.
  static void hand_over(const std::shared_ptr<void>& memory);

  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }

  /// Whether `size` could ever fit.
  [[nodiscard]] bool admits(std::size_t size) const noexcept;

  /// Whether a large message that could stay at its sender may have `size` now. It leaves the last
  /// eighth of the total to what cannot, unless the total is unused.
  [[nodiscard]] bool fits_optional(std::size_t size) const noexcept;

  /// Such a message has been allocated. Until the budget is empty again, all else may pass the
  /// limit by a quarter, or those messages could leave no room for a small one that holds up its
  /// endpoint.
  void note_optional() noexcept { overdraft_bytes_ = limit_bytes_ / 4; }

  /// Whether `size` may be allocated now. If not, `wake` is called once when it is worth asking
  /// again, in the thread that makes the room. A later call replaces it.
  [[nodiscard]] bool fits_or_wait(std::size_t size, const std::function<void()>& wake);

  /// For one that has to wait only while it holds something: `wake` is called once that is freed.
  void wake_when_empty(const std::function<void()>& wake);

  /// Runs `retry`, which asks again for whatever the receiver still needs. If that is nothing, it
  /// leaves the total's line, where it would hold the others up.
  template <class Retry>
  void reconsider(const Retry& retry) {
    waiting_ = false;
    retry();
    if (!waiting_) {
      stop_waiting();
    }
  }

  [[nodiscard]] bool is_waiting() const noexcept { return waiting_; }

  /// Leaves the total's line. Call it before the receiver goes.
  void stop_waiting();

private:
  friend class budget_charge;
  struct refund;

  [[nodiscard]] bool fits_own_limit(std::size_t size) const noexcept {
    const std::size_t used = used_bytes_;
    if (size > limit_bytes_) {
      return size <= oversize_bytes_ && used < limit_bytes_;
    }
    return used - std::min(used, overdraft_bytes_) <= limit_bytes_ - size;
  }

  [[nodiscard]] bool fits_own_limit_or_wait(std::size_t size, const std::function<void()>& wake);
  void take(std::size_t size);
  void release(std::size_t size);

  std::size_t limit_bytes_;
  std::size_t oversize_bytes_;
  std::size_t overdraft_bytes_ = 0;
  std::shared_ptr<shared_budget> total_;
  shared_budget::turn turn_;
  bool has_turn_ = false;
  bool waiting_ = false; ///< The total said no to the last request.

  // All sequentially consistent: a waiter sets its flag and then reads used_bytes_, a release does
  // the reverse, so one of them sees the other.
  std::atomic<std::size_t> used_bytes_{0};
  std::atomic<bool> awaited_{false};
  std::atomic<bool> emptiness_awaited_{false};

  std::mutex mutex_;
  std::function<void()> wake_;
};

} // namespace weft::detail
