#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "transport/verbs/queue_group.hpp"

namespace weft::detail {

/// A NIC's groups. The set-ups that the NIC has lent share this, since each makes its queue pairs
/// only once it knows which ports it needs. Shard thread only.
class queue_groups {
public:
  explicit queue_groups(std::shared_ptr<completion_channel> channel) noexcept
      : channel_{std::move(channel)} {}

  [[nodiscard]] device& owner() const noexcept { return channel_->owner(); }
  [[nodiscard]] const std::vector<std::shared_ptr<queue_group>>& all() const noexcept {
    return groups_;
  }

  /// A group with room for one more queue pair.
  [[nodiscard]] result<std::shared_ptr<queue_group>> find_share(protection domain) {
    // Groups grow with the number of peers, so that a NIC with few pins little.
    constexpr std::size_t min_srq_shares = 16;
    constexpr std::size_t max_srq_shares = 256;
    std::erase_if(groups_, [](const auto& group) {
      return group->members().empty() && !group->has_srq_share() && !group->is_waking();
    });
    std::size_t members = 0;
    for (const auto& group : groups_) {
      if (group->has_srq_share() && group->domain() == domain) {
        return group;
      }
      members += group->members().size();
    }
    return queue_group::create(channel_, std::clamp(members, min_srq_shares, max_srq_shares),
                               domain)
        .map([&](auto made) { return groups_.emplace_back(std::move(made)); });
  }

private:
  std::shared_ptr<completion_channel> channel_;
  std::vector<std::shared_ptr<queue_group>> groups_;
};

} // namespace weft::detail
