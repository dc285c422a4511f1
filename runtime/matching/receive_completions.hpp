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
#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/posted_receive.hpp"
#include "runtime/node/shard_context.hpp"

namespace weft::detail {

[[nodiscard]] inline bool is_from_earlier_session(const message_label& label) noexcept {
  return label.session != label.source->current().session_key();
}

[[nodiscard]] inline receipt receipt_of(const message_label& label, endpoint&& source, bool is_old,
                                        std::size_t overflow = 0) noexcept {
  return {std::move(source),        label.size, label.tag, label.data,
          label.put_at.has_value(), is_old,     overflow};
}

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
  void add(posted_receive& receive, receive_outcome&& outcome, timing when);

  /// The same for a receive that has got all of a message.
  void add_match(posted_receive& receive, const message_label& label, timing when);

private:
  [[nodiscard]] bool may_report_now(const posted_receive& receive, timing when) const noexcept;
  void enqueue(posted_receive& receive, receive_outcome&& outcome);
  void report_queued_later();
  void report_queued();
  [[nodiscard]] posted_receive* next_queued(std::shared_ptr<void>& owner);
  void report(posted_receive& receive, receive_outcome& outcome);
  /// `make_result` gives the callback's argument.
  template <class MakeResult>
  void call_back(posted_receive& receive, const MakeResult& make_result);
  void recycle(posted_receive& receive);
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
