#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "transport/protocol/operation.hpp"

namespace weft::detail {

/// This side's large messages that the peer has left here until it has a receive for them. They are
/// out of the message lane, so they count against none of its limits and hold nothing up.
class deferred_out {
public:
  void add(message_number message, operation&& waiting) {
    auto& added = open_[message];
    added.op = std::move(waiting);
    if (added.op.limits) {
      added.op.limits->deferred_as = message; // Before `cancelled` is read.
      watch_deadline(message, added);
    }
  }

  /// Empty if it has ended already.
  [[nodiscard]] std::optional<operation> take(message_number message) {
    auto ended = open_.extract(message);
    if (!ended) {
      return std::nullopt;
    }
    deadlines_.erase({ended.mapped().deadline, message});
    return std::move(ended.mapped().op);
  }

  void note_cancelled(message_number message) {
    if (const auto found = open_.find(message); found != open_.end()) {
      deadlines_.erase({found->second.deadline, message});
      watch_deadline(message, found->second);
    }
  }

  [[nodiscard]] time_point next_deadline() const noexcept {
    return deadlines_.empty() ? never : deadlines_.begin()->first;
  }

  /// The one that has been overdue for longest, unless that may leave no gap.
  [[nodiscard]] std::optional<message_number> next_overdue(time_point now) const {
    const bool may_end = next_deadline() <= now &&
                         open_.at(deadlines_.begin()->second).op.forbidden_gap(now) == errc::none;
    return may_end ? std::optional{deadlines_.begin()->second} : std::nullopt;
  }

  /// As in outbound.
  [[nodiscard]] errc forbidden_gap(time_point now) const {
    for (auto next = deadlines_.begin(); next != deadlines_.end() && next->first <= now; ++next) {
      if (const auto why = open_.at(next->second).op.forbidden_gap(now); why != errc::none) {
        return why;
      }
    }
    return errc::none;
  }

  [[nodiscard]] std::size_t size() const noexcept { return open_.size(); }

  /// The lowest number here, or else the highest that there is.
  [[nodiscard]] message_number oldest() const noexcept {
    return open_.empty() ? no_message : open_.begin()->first;
  }

private:
  struct entry {
    operation op;
    time_point deadline = never;
  };

  void watch_deadline(message_number message, entry& watched) {
    watched.deadline = watched.op.deadline();
    deadlines_.emplace(watched.deadline, message);
  }

  std::map<message_number, entry> open_;
  std::set<std::pair<time_point, message_number>> deadlines_;
};

} // namespace weft::detail
