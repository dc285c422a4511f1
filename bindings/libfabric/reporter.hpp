#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <weft/pending.hpp>

#include "completion_queue.hpp"
#include "counter.hpp"
#include "peer_table.hpp"

namespace weft::libfabric {

/// Tells the program of one kind of an endpoint's operations. It and the operation's context are
/// all that a callback needs, and those fit a std::function without an allocation.
struct reporter {
  void succeed(const queue_entry& entry) const {
    if (writes_entry && !is_muted()) {
      queue->add(entry);
    }
    if (tally != nullptr && !is_muted()) {
      tally->count(true);
    }
  }

  void fail(failed_entry entry) const;

  [[nodiscard]] queue_entry entry_for(void* context) const noexcept {
    return {{context, flags, 0, nullptr, 0, 0}};
  }

  [[nodiscard]] queue_entry entry_for(void* context, const receipt& got) const noexcept {
    return {{context, flags | (got.data ? FI_REMOTE_CQ_DATA : 0), got.size - got.overflow, nullptr,
             got.data.value_or(0), got.tag},
            peer_table::index_of(got.source)};
  }

  void report_transmit(void* context, const result<>& outcome) const {
    // That the peer's buffer was too small is the peer's error.
    outcome || outcome.error().code() == errc::truncated
        ? succeed(entry_for(context))
        : fail(entry_for(context), outcome.error());
  }

  /// `entry` is from entry_for().
  void report_receive(const queue_entry& entry, const receipt& got) const {
    got.overflow == 0 ? succeed(entry) : fail_truncated(entry, got);
  }

  void fail(const queue_entry& entry, const error& why) const;

  [[nodiscard]] completion on_transmitted(void* context) const {
    return [this, context](const result<>& outcome) { report_transmit(context, outcome); };
  }

  [[nodiscard]] callback<receipt> on_received(void* context) const {
    return [this, context](const result<receipt>& got) {
      got ? report_receive(entry_for(context, *got), *got) : fail(entry_for(context), got.error());
    };
  }

  const std::atomic<bool>* is_closing = nullptr; ///< fi_close discards operations without an entry.
  completion_queue* queue = nullptr;             ///< Either of these two may be null.
  counter* tally = nullptr;
  std::uint64_t flags = 0;   ///< Of its entries.
  bool writes_entry = false; ///< For a success. A failure always has one.

private:
  [[nodiscard]] bool is_muted() const noexcept {
    return is_closing->load(std::memory_order_relaxed);
  }

  void fail_truncated(const queue_entry& entry, const receipt& got) const;
};

} // namespace weft::libfabric
