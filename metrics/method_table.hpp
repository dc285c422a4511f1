#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <weft/message.hpp>
#include <weft/status.hpp>

#include "base/time.hpp"
#include "metrics/counter.hpp"

namespace weft::detail {

/// The values of the label `outcome`, in the order of call_outcome_names.
enum class call_outcome : std::uint8_t {
  ok,
  error, ///< The handler failed the call.
  cancelled,
  timed_out,
  rejected, ///< No handler, one that threw or dropped the request, or a payload that is malformed.
  unknown,  ///< The session ended first.
  not_sent,
};

inline constexpr auto call_outcome_names =
    std::array{"ok", "error", "cancelled", "timed_out", "rejected", "unknown", "not_sent"};

[[nodiscard]] constexpr bool is_answered(call_outcome outcome) noexcept {
  return outcome <= call_outcome::error;
}
[[nodiscard]] constexpr bool is_failure(call_outcome outcome) noexcept {
  return outcome >= call_outcome::timed_out;
}

/// Of a call that its server has failed with request::fail and that code.
[[nodiscard]] constexpr call_outcome outcome_of_remote_error(errc code) noexcept {
  const bool is_fault = code == errc::handler_failed || code == errc::request_dropped ||
                        code == errc::malformed_payload;
  return is_fault ? call_outcome::rejected : call_outcome::error;
}

class call_counters;

/// What is kept of a call, at either end, until it can be counted.
struct call_timing {
  call_counters* counters = nullptr;
  time_point began{};
  std::uint32_t weight = 0; ///< How many calls its time stands for. With 0 it is not timed.
};

/// One end of one method, on one shard. For that shard's owner, unless said otherwise.
///
/// Four readings of the clock would add half to a call through shared memory. So a call is timed if
/// none has been for `lull`, and of the others every `stride`th is timed for all of them.
class call_counters {
public:
  static constexpr auto lull = std::chrono::microseconds{100};
  static constexpr std::uint32_t stride =
      31; ///< A prime, so that it follows no cycle of the host's.

  /// `roughly_now` is the start of the shard's turn.
  template <class Clock>
  [[nodiscard]] call_timing begin(time_point roughly_now, const Clock& read_clock) noexcept {
    const bool follows_lull = roughly_now - timed_at_ >= lull;
    if (!follows_lull && ++untimed_ < stride) [[likely]] {
      return {this};
    }
    timed_at_ = roughly_now;
    return {this, read_clock(), follows_lull ? 1 : std::exchange(untimed_, 0)};
  }

  void count(call_outcome outcome) noexcept {
    outcomes[static_cast<std::size_t>(outcome)].add();
    if (outcome != call_outcome::cancelled) {
      failed_in_a_row.set(is_failure(outcome) ? failed_in_a_row.value() + 1 : 0);
    }
  }

  template <class Clock>
  void end(const call_timing& call, call_outcome outcome, const Clock& read_clock) noexcept {
    count(outcome);
    if (call.weight != 0) [[unlikely]] {
      latency.observe(read_clock() - call.began, call.weight);
    }
  }

  std::array<counter, call_outcome_names.size()> outcomes;
  gauge failed_in_a_row;
  histogram latency;

  // Calls that were not accepted. Any thread adds to these.
  std::atomic<std::uint64_t> refused{0};
  std::atomic<std::uint64_t> without_room{0};

private:
  time_point timed_at_{};
  std::uint32_t untimed_ = 0;
};

/// The counters of a runtime's calls, by id. Ids past the cap share one entry, so that neither a
/// host nor a peer can make series without bound. Any thread; only a new id or name takes a lock.
class method_table {
public:
  struct alignas(128) both_ends {
    call_counters made;
    call_counters served;
  };

  struct method {
    method(message_id number, std::string initial_label, std::size_t shards)
        : id{number}, label{std::move(initial_label)}, by_shard(shards) {}

    message_id id;
    std::atomic<bool> is_named{false};
    std::string label; ///< Under the table's mutex.
    std::vector<both_ends> by_shard;
  };

  method_table(std::size_t cap, std::size_t shards);

  [[nodiscard]] method& find(message_id id) noexcept {
    for (auto slot = first_slot(id);; slot = (slot + 1) & (slots_.size() - 1)) {
      auto* found = slots_[slot].load(std::memory_order_acquire); // Pairs with add().
      if (found == nullptr) {
        return is_full_.load(std::memory_order_relaxed) ? other_ : add(id);
      }
      if (found->id == id) [[likely]] {
        return *found;
      }
    }
  }

  /// For the ids that have no entry of their own.
  [[nodiscard]] method& other() noexcept { return other_; }

  /// Only the first name counts.
  void name(method& named, std::string_view name) noexcept;

  /// With each one's label, which no other has.
  [[nodiscard]] std::vector<std::pair<std::string, const method*>> list() const;
  [[nodiscard]] std::vector<method_report> report() const;

private:
  [[nodiscard]] std::size_t first_slot(message_id id) const noexcept {
    return static_cast<std::size_t>(id) & (slots_.size() - 1);
  }

  [[nodiscard]] method& add(message_id id) noexcept;

  std::vector<std::atomic<method*>> slots_; ///< Open addressing. At most half are taken.
  std::atomic<bool> is_full_;
  std::size_t cap_;
  method other_;
  mutable std::mutex mutex_;
  std::deque<method> methods_;
};

} // namespace weft::detail
