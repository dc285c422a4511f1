#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/matching/match_index.hpp"

namespace weft::detail {

/// Receives that wait for a message. A match costs one look-up for each view that they have among
/// them, however many they are. It does not own them.
///
/// A Receive is a node of match_index with two links, and has an `ignore` mask.
template <class Receive>
class posted_table {
public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  void add(Receive& receive) {
    auto index = find_index(receive);
    if (index == indexes_.end()) [[unlikely]] {
      index = indexes_.emplace(index, view_of(receive), 0);
    }
    index->insert(receive);
    by_source_.insert(receive);
    ++size_;
  }

  void remove(Receive& receive) noexcept {
    const auto index = find_index(receive);
    index->erase(receive);
    by_source_.erase(receive);
    --size_;
    if (index->empty() && indexes_.size() > kept_views) [[unlikely]] {
      std::swap(*index, indexes_.back());
      indexes_.pop_back();
    }
  }

  /// The one with the lowest `order` that accepts the message, or null.
  [[nodiscard]] Receive* oldest_match(const match_key& message) noexcept {
    Receive* best = nullptr;
    for (auto& index : indexes_) {
      auto* found = index.oldest(message);
      best = found != nullptr && (best == nullptr || found->order < best->order) ? found : best;
    }
    return best;
  }

  /// Removes those for one source, or with an empty one all. Gives them oldest first.
  [[nodiscard]] std::vector<Receive*> remove_all(std::optional<std::uint64_t> source) {
    auto removed = std::vector<Receive*>{};
    for (const auto* head : source ? std::vector{by_source_.oldest({*source, false}),
                                                 by_source_.oldest({*source, true})}
                                   : by_source_.line_heads()) {
      for (const auto key = head != nullptr ? head->key : match_key{};
           head != nullptr && by_source_.oldest(key) != nullptr;) {
        remove(*removed.emplace_back(by_source_.oldest(key)));
      }
    }
    std::ranges::sort(removed, {}, &Receive::order);
    return removed;
  }

private:
  /// So few keep their tables while they are empty.
  static constexpr std::size_t kept_views = 4;

  [[nodiscard]] static match_view view_of(const Receive& receive) noexcept {
    return match_pattern{receive.key, receive.ignore}.view();
  }

  [[nodiscard]] auto find_index(const Receive& receive) noexcept {
    return std::ranges::find(indexes_, view_of(receive), &match_index<Receive>::view);
  }

  std::vector<match_index<Receive>> indexes_;
  match_index<Receive> by_source_{{.ignore = ~std::uint64_t{0}}, 1};
  std::size_t size_ = 0;
};

} // namespace weft::detail
