#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "actors/operations/match_key.hpp"

namespace weft::detail {

/// Receives that wait for a message, the lowest number first. A match costs one look-up for each
/// view that they have among them, however many they are.
template <class Item>
class posted_table {
public:
  [[nodiscard]] std::size_t size() const noexcept { return items_.size(); }

  void add(std::uint64_t number, const match_pattern& pattern, Item item) {
    items_.emplace(number, entry{pattern, std::move(item)});
    views_[pattern.view()][pattern.view().of(pattern.key)].insert(number);
  }

  [[nodiscard]] std::optional<Item> remove(std::uint64_t number) {
    auto node = items_.extract(number);
    if (!node) {
      return std::nullopt;
    }
    const auto& pattern = node.mapped().pattern;
    const auto view = views_.find(pattern.view());
    const auto line = view->second.find(view->first.of(pattern.key));
    line->second.erase(number);
    if (line->second.empty()) {
      view->second.erase(line);
    }
    if (view->second.empty() && views_.size() > kept_views) {
      views_.erase(view);
    }
    return std::move(node.mapped().item);
  }

  [[nodiscard]] std::optional<Item> take_match(const match_key& message) {
    auto best = ~std::uint64_t{0};
    for (const auto& [view, lines] : views_) {
      if (const auto line = lines.find(view.of(message)); line != lines.end()) {
        best = std::min(best, *line->second.begin());
      }
    }
    return remove(best);
  }

private:
  /// So few keep their tables while they are empty.
  static constexpr std::size_t kept_views = 4;

  struct entry {
    match_pattern pattern;
    Item item;
  };

  using numbers_by_key = std::unordered_map<match_key, std::set<std::uint64_t>, match_key::hash>;

  std::unordered_map<std::uint64_t, entry> items_;
  std::map<match_view, numbers_by_key> views_;
};

} // namespace weft::detail
