#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/matching/match_index.hpp"

namespace weft::detail {

inline constexpr std::size_t max_unexpected_views = 6;

/// Messages that wait for a receive. The first receive with a new view has them indexed by it, and
/// later ones cost one look-up. Past `max_unexpected_views`, a receive compares them in turn. It
/// does not own them.
///
/// A Message is a node of match_index, with one link more than that.
template <class Message>
class unexpected_table {
public:
  [[nodiscard]] bool empty() const noexcept { return by_kind_.empty(); }

  void add(Message& message) {
    by_kind_.insert(message);
    for (auto& index : indexes_) {
      index.insert(message);
    }
  }

  void remove(Message& message) noexcept {
    by_kind_.erase(message);
    for (auto& index : indexes_) {
      index.erase(message);
    }
    if (empty() && indexes_.size() == max_unexpected_views) {
      indexes_.clear(); // The program may have moved on to other masks.
    }
  }

  /// The one with the lowest `order` that the receive accepts, or null.
  [[nodiscard, gnu::noinline]] Message* oldest_match(const match_pattern& receive) {
    auto* first = by_kind_.oldest(receive.key);
    // Receives in the order of arrival need no index.
    if (first == nullptr || receive.accepts(first->key)) {
      return first;
    }
    if (auto* index = index_for(receive.view())) {
      return index->oldest(receive.key);
    }
    auto* next = first;
    while (next != nullptr && !receive.accepts(next->key)) {
      next = by_kind_.next(*next, *first);
    }
    return next;
  }

private:
  /// Null if it has none and there is no room for one.
  [[nodiscard]] match_index<Message>* index_for(const match_view& view) {
    if (const auto found = std::ranges::find(indexes_, view, &match_index<Message>::view);
        found != indexes_.end()) {
      return &*found;
    }
    if (indexes_.size() == max_unexpected_views) {
      return nullptr;
    }
    auto& added = indexes_.emplace_back(view, indexes_.size() + 1);
    for (auto* first : by_kind_.line_heads()) {
      for (auto* each = first; each != nullptr; each = by_kind_.next(*each, *first)) {
        added.insert(*each);
      }
    }
    return &added;
  }

  /// Two lines: the plain messages and the tagged ones.
  match_index<Message> by_kind_{{.ignore = ~std::uint64_t{0}, .any_source = true}, 0};
  std::vector<match_index<Message>> indexes_;
};

} // namespace weft::detail
