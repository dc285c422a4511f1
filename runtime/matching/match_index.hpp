#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <vector>

#include "base/assert.hpp"
#include "runtime/matching/match_key.hpp"

namespace weft::detail {

/// A node's place in one match_index.
template <class Node>
struct match_links {
  // A ring of the nodes that look alike. The oldest one's `older` is the newest.
  Node* older = nullptr;
  Node* newer = nullptr;
  Node* next_line = nullptr; ///< Of an oldest one: the next oldest one in its bucket.
};

/// A hash table that keeps the nodes which look alike in one view in a line, the oldest first. The
/// links are in the nodes, so it allocates only to grow.
///
/// A Node has a match_key `key`, a number `order` and an array of match_links, `links`.
template <class Node>
class match_index {
public:
  /// It uses links[slot] of each node.
  match_index(match_view view, std::size_t slot) noexcept : view_{view}, slot_{slot} {}

  [[nodiscard]] const match_view& view() const noexcept { return view_; }
  [[nodiscard]] std::size_t slot() const noexcept { return slot_; }
  [[nodiscard]] bool empty() const noexcept { return lines_ == 0; }

  /// Of those that look like `key`. Null if there is none.
  [[nodiscard]] Node* oldest(const match_key& key) noexcept {
    return empty() ? nullptr : *find_line(key);
  }

  /// The one after `node` in the line that `first` heads, or null.
  [[nodiscard]] Node* next(Node& node, const Node& first) const noexcept {
    return links(node).newer == &first ? nullptr : links(node).newer;
  }

  /// The oldest of each line.
  [[nodiscard]] std::vector<Node*> line_heads() const {
    auto heads = std::vector<Node*>{};
    for (auto* each : buckets_) {
      for (; each != nullptr; each = links(*each).next_line) {
        heads.push_back(each);
      }
    }
    return heads;
  }

  void insert(Node& node) {
    if (2 * lines_ >= buckets_.size()) [[unlikely]] {
      rehash(std::max(min_buckets, 2 * buckets_.size()));
    }
    auto** line = find_line(node.key);
    auto* first = *line;
    if (first == nullptr) {
      links(node) = {&node, &node, nullptr};
      *line = &node;
      ++lines_;
      return;
    }
    auto* later = first;                                        // The ring closes there.
    if (node.order < links(*first).older->order) [[unlikely]] { // It has been here before.
      while (later->order < node.order) {
        later = links(*later).newer;
      }
      *line = later == first ? &node : first;
    }
    links(node) = {links(*later).older, later, links(*first).next_line};
    links(*links(node).older).newer = &node;
    links(*later).older = &node;
  }

  void erase(Node& node) noexcept {
    auto** line = find_line(node.key);
    WEFT_ASSERT(*line != nullptr);
    const auto [older, newer, next_line] = links(node);
    if (newer == &node) {
      *line = next_line;
      if (--lines_ == 0 && buckets_.size() > max_idle_buckets) [[unlikely]] {
        buckets_ = std::vector<Node*>{};
      }
      return;
    }
    links(*older).newer = newer;
    links(*newer).older = older;
    if (*line == &node) {
      links(*newer).next_line = next_line;
      *line = newer;
    }
  }

private:
  static constexpr std::size_t min_buckets = 16;
  static constexpr std::size_t max_idle_buckets = 16384;

  [[nodiscard]] match_links<Node>& links(Node& node) const noexcept { return node.links[slot_]; }

  /// What points to the oldest node like `whole`, or else the null that ends its bucket.
  [[nodiscard]] Node** find_line(const match_key& whole) noexcept {
    const auto key = view_.of(whole);
    auto** place = &buckets_[key.hash() >> shift_];
    while (*place != nullptr && view_.of((*place)->key) != key) {
      place = &links(**place).next_line;
    }
    return place;
  }

  [[gnu::noinline]] void rehash(std::size_t buckets) {
    const auto heads = line_heads();
    buckets_.assign(buckets, nullptr);
    shift_ = 64 - std::countr_zero(buckets);
    for (auto* head : heads) {
      links(*head).next_line = nullptr;
      *find_line(head->key) = head;
    }
  }

  match_view view_;
  std::size_t slot_;
  std::vector<Node*> buckets_; ///< A power of two of them.
  int shift_ = 0;
  std::size_t lines_ = 0;
};

} // namespace weft::detail
