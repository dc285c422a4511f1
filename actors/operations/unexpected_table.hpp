#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "actors/operations/match_key.hpp"

namespace weft::detail {

/// Messages that wait for a receive, the oldest first. The first receive with a new view has them
/// indexed by it, and later ones cost one look-up. Past `max_views`, a receive compares them in
/// turn.
template <class Item>
class unexpected_table {
public:
  static constexpr std::size_t max_views = 6;

  void add(const match_key& key, Item item) {
    auto& added = entries_.emplace_back(entry{key, std::move(item)});
    added.self = std::prev(entries_.end());
    for (std::size_t slot = 0; slot < indexes_.size(); ++slot) {
      link(added, slot);
    }
  }

  [[nodiscard]] const Item* peek(const match_pattern& receive) {
    const auto* found = find(receive);
    return found == nullptr ? nullptr : &found->item;
  }

  [[nodiscard]] std::optional<Item> take_match(const match_pattern& receive) {
    auto* found = find(receive);
    if (found == nullptr) {
      return std::nullopt;
    }
    for (std::size_t slot = 0; slot < indexes_.size(); ++slot) {
      unlink(*found, slot);
    }
    auto item = std::move(found->item);
    entries_.erase(found->self);
    if (entries_.empty() && indexes_.size() == max_views) {
      indexes_.clear(); // The program may have moved on to other masks.
    }
    return item;
  }

private:
  struct entry;

  struct neighbours {
    entry* older = nullptr;
    entry* newer = nullptr;
  };

  struct entry {
    match_key key;
    Item item;
    typename std::list<entry>::iterator self{};
    std::array<neighbours, max_views> in_line{}; ///< Among those that look alike in each index.
  };

  struct line {
    entry* oldest = nullptr;
    entry* newest = nullptr;
  };

  struct index {
    match_view view;
    std::unordered_map<match_key, line, match_key::hash> lines{};
  };

  void link(entry& added, std::size_t slot) {
    auto& alike = indexes_[slot].lines[indexes_[slot].view.of(added.key)];
    added.in_line[slot] = {alike.newest, nullptr};
    (alike.newest != nullptr ? alike.newest->in_line[slot].newer : alike.oldest) = &added;
    alike.newest = &added;
  }

  void unlink(const entry& taken, std::size_t slot) {
    auto& lines = indexes_[slot].lines;
    const auto alike = lines.find(indexes_[slot].view.of(taken.key));
    const auto [older, newer] = taken.in_line[slot];
    (older != nullptr ? older->in_line[slot].newer : alike->second.oldest) = newer;
    (newer != nullptr ? newer->in_line[slot].older : alike->second.newest) = older;
    if (alike->second.oldest == nullptr) {
      lines.erase(alike);
    }
  }

  /// Null if it has none and there is no room for one.
  [[nodiscard]] const index* index_for(const match_view& view) {
    if (const auto found = std::ranges::find(indexes_, view, &index::view);
        found != indexes_.end()) {
      return &*found;
    }
    if (indexes_.size() == max_views) {
      return nullptr;
    }
    indexes_.push_back({view});
    for (auto& each : entries_) {
      link(each, indexes_.size() - 1);
    }
    return &indexes_.back();
  }

  [[nodiscard]] entry* find(const match_pattern& receive) {
    if (entries_.empty()) {
      return nullptr;
    }
    if (receive.accepts(entries_.front().key)) { // Receives in the order of arrival need no index.
      return &entries_.front();
    }
    if (const auto* indexed = index_for(receive.view())) {
      const auto alike = indexed->lines.find(indexed->view.of(receive.key));
      return alike == indexed->lines.end() ? nullptr : alike->second.oldest;
    }
    const auto found = std::ranges::find_if(
        entries_, [&](const entry& each) { return receive.accepts(each.key); });
    return found == entries_.end() ? nullptr : &*found;
  }

  std::list<entry> entries_;
  std::vector<index> indexes_;
};

} // namespace weft::detail
