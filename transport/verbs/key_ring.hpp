#pragma once

#include <map>
#include <memory>
#include <vector>

#include "transport/verbs/packet_lane.hpp"
#include "transport/verbs/remote_key.hpp"

namespace weft::detail {

/// The keys that the peer has lent on one link. Each is asked for at its region's first use, and a
/// recalled one goes back when nothing holds it any more.
class key_ring {
public:
  struct key {
    enum class stage : std::uint8_t { asked, answered, recalled };

    /// Whether the peer would allow that.
    [[nodiscard]] bool opens(const remote_range& range, rights needed) const noexcept {
      const auto offset = range.address - grant.first; // Huge if it is below the start.
      return state == stage::answered && includes(static_cast<rights>(grant.access), needed) &&
             offset <= grant.length && range.length <= grant.length - offset;
    }

    stage state = stage::asked;
    key_grant grant{};
  };

  explicit key_ring(packet_lane& lane) noexcept : lane_{&lane} {}

  /// Null if there is no room to ask for it.
  [[nodiscard]] std::shared_ptr<const key> find(const remote_range& range) {
    if (const auto found = keys_.find(key_name::of(range)); found != keys_.end()) {
      return found->second;
    }
    if (asked_ == max_asked) {
      return nullptr;
    }
    if (keys_.size() >= 4 * max_lent_keys) {
      std::erase_if(keys_, [](const auto& each) {
        return each.second->state == key::stage::answered && each.second->grant.access == 0;
      });
    }
    ++asked_;
    lane_->queue(packet_kind::key_request,
                 remote_range{range.incarnation, range.key, range.generation, range.address, 0});
    return keys_[key_name::of(range)] = std::make_shared<key>();
  }

  /// These give false if the peer has broken the protocol.
  [[nodiscard]] bool take_grant(const key_grant& grant, std::size_t rails) {
    const auto found = keys_.find(grant.name);
    if (found == keys_.end() || found->second->state != key::stage::asked ||
        grant.atomics_rail >= rails) {
      return false;
    }
    --asked_;
    *found->second = {key::stage::answered, grant};
    return true;
  }

  [[nodiscard]] bool take_recall(const key_name& name) {
    const auto found = keys_.find(name);
    if (found == keys_.end() || found->second->state != key::stage::answered) {
      return false;
    }
    found->second->state = key::stage::recalled;
    recalled_.push_back(name);
    return true;
  }

  [[nodiscard]] bool owes_returns() const noexcept { return !recalled_.empty(); }

  void return_unused() {
    std::erase_if(recalled_, [this](const key_name& name) {
      if (keys_.at(name).use_count() != 1) {
        return false;
      }
      lane_->queue(packet_kind::key_return, name);
      keys_.erase(name);
      return true;
    });
  }

private:
  static constexpr std::size_t max_asked = 64;

  packet_lane* lane_;
  std::map<key_name, std::shared_ptr<key>> keys_;
  std::vector<key_name> recalled_;
  std::size_t asked_ = 0;
};

} // namespace weft::detail
