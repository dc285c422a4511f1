#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "base/biased_mutex.hpp"
#include "base/fifo.hpp"
#include "runtime/matching/posted_receive.hpp"
#include "runtime/node/shard_context.hpp"

namespace weft::detail {

/// Tells the host of the receives that complete on one shard, in the order of their matching.
class receive_completions {
public:
  /// Takes used receives, to be posted again.
  using recycler = std::function<void(std::span<posted_receive*>)>;

  enum class timing : std::uint8_t {
    now_if_possible,
    after_this_call, ///< The host's own call has ended it.
  };

  /// `owner` has this as a member, and is kept while any completion is queued.
  void serve(const shard_context& shard, std::weak_ptr<void> owner, recycler recycle);

  ~receive_completions();

  /// Any thread, with none of the matcher's locks held.
  void add(posted_receive& receive, receive_outcome&& outcome, timing when) {
    auto& loop = *shard_->loop;
    const bool calls_host = receive.done && !receive.wakes_caller;
    if (loop.is_current() && !has_queued_.load(std::memory_order_relaxed) &&
        (when == timing::now_if_possible ? !calls_host || loop.may_call_host()
                                         : receive.wakes_caller)) [[likely]] {
      report(receive, outcome);
    } else {
      enqueue(receive, std::move(outcome));
    }
  }

private:
  void enqueue(posted_receive& receive, receive_outcome&& outcome);
  void report_queued_later();
  void report_queued();
  [[nodiscard]] posted_receive* next_queued(std::shared_ptr<void>& owner);
  void report(posted_receive& receive, receive_outcome& outcome);
  void add_entry(posted_receive& receive, const receive_outcome& outcome, bool is_old) const;

  const shard_context* shard_ = nullptr;
  std::weak_ptr<void> owner_;
  recycler recycle_;
  std::array<posted_receive*, 32> used_{}; ///< The shard's. Recycled together, under one lock.
  std::size_t used_count_ = 0;

  biased_mutex mutex_;
  fifo<posted_receive*> queued_;
  std::shared_ptr<void> kept_owner_;
  std::atomic<bool> has_queued_{false}; ///< Until the last of them has been reported.
};

} // namespace weft::detail
