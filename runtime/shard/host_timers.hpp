#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>

#include <weft/endpoint.hpp>

#include "runtime/shard/event_loop.hpp"

namespace weft::detail {

/// The timers that the host has set on one shard. Each completes exactly once. Any thread.
class host_timers {
public:
  host_timers(event_loop& loop, shard_counters& counters) noexcept
      : loop_{&loop}, counters_{&counters} {}

  /// As domain::after.
  [[nodiscard]] result<> add(duration delay, completion done, const std::stop_token& stop);

  /// Ends all with `closed`, and refuses more.
  void close();

private:
  struct entry {
    completion done; ///< Empty once it has run.
    std::optional<timer> alarm{};
    std::optional<std::stop_callback<std::function<void()>>> on_stop{};
  };

  // For the shard's owner.
  void arm(const std::shared_ptr<entry>& added, time_point deadline, const std::stop_token& stop);
  void end(const std::shared_ptr<entry>& ended, errc outcome);

  /// As a task, so that the turn's budget bounds the time of many that are due together.
  void end_soon(const std::weak_ptr<entry>& ended, errc outcome);

  event_loop* loop_;
  shard_counters* counters_;
  std::atomic<bool> closed_{false};
  std::set<std::shared_ptr<entry>> waiting_;
};

} // namespace weft::detail
