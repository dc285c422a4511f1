#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/matching/match_index.hpp"

namespace weft::detail {

/// Receives that wait for a message. It does not own them.
///
/// Most programs post receives in the order in which their messages come. So a receive first joins
/// a plain line, and is put in a hash table only when a message has passed it over. A match then
/// costs one look-up for each view among those, however many they are.
///
/// A Receive is a node of match_index with two links, and has an `ignore` mask.
template <class Receive>
class posted_table {
public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  void add(Receive& receive) {
    if (receive.order < next_order_) [[unlikely]] { // It has been here before.
      add_out_of_order(receive);
    } else {
      next_order_ = receive.order + 1;
      receive.links[in_view].older = newest_;
      receive.links[in_view].newer = nullptr;
      receive.links[in_source].older = nullptr;
      (newest_ != nullptr ? newest_->links[in_view].newer : oldest_) = &receive;
      newest_ = &receive;
    }
    ++size_;
  }

  void remove(Receive& receive) noexcept {
    receive.links[in_source].older == nullptr ? leave_line(receive) : remove_indexed(receive);
    --size_;
  }

  /// The one with the lowest `order` that accepts the message, or null.
  [[nodiscard]] Receive* oldest_match(const match_key& message) {
    if (by_source_.empty() && (oldest_ == nullptr || pattern_of(*oldest_).accepts(message)))
        [[likely]] {
      return oldest_;
    }
    return search(match_key{message});
  }

  /// Any one for which `test` holds, or null.
  template <class Test>
  [[nodiscard]] Receive* find_if(const Test& test) const {
    // From both ends, since hosts cancel in the order of their posting or in its reverse.
    for (auto *early = oldest_, *late = newest_; early != nullptr;
         early = early->links[in_view].newer, late = late->links[in_view].older) {
      if (test(*early) || test(*late)) {
        return test(*early) ? early : late;
      }
      if (early == late || early->links[in_view].newer == late) {
        break;
      }
    }
    for (auto* head : by_source_.line_heads()) {
      for (auto* each = head; each != nullptr; each = by_source_.next(*each, *head)) {
        if (test(*each)) {
          return each;
        }
      }
    }
    return nullptr;
  }

  /// Removes those for one source, or with an empty one all. Gives them oldest first.
  [[nodiscard]] std::vector<Receive*> remove_all(std::optional<std::uint64_t> source) {
    index_whole_line();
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
  // A receive's links. In the line it uses the first, and the second's `older` is null.
  static constexpr std::size_t in_view = 0;
  static constexpr std::size_t in_source = 1;
  /// So few keep their tables while they are empty.
  static constexpr std::size_t kept_views = 4;

  [[nodiscard]] static match_pattern pattern_of(const Receive& receive) noexcept {
    return {receive.key, receive.ignore};
  }

  [[nodiscard]] auto find_index(const Receive& receive) noexcept {
    return std::ranges::find(indexes_, pattern_of(receive).view(), &match_index<Receive>::view);
  }

  [[nodiscard, gnu::noinline]] Receive* search(const match_key& message) {
    Receive* best = nullptr;
    for (auto& index : indexes_) {
      auto* found = index.oldest(message);
      best = found != nullptr && (best == nullptr || found->order < best->order) ? found : best;
    }
    while (best == nullptr && oldest_ != nullptr && !pattern_of(*oldest_).accepts(message)) {
      index_oldest();
    }
    return best != nullptr ? best : oldest_;
  }

  void leave_line(Receive& receive) noexcept {
    auto* older = receive.links[in_view].older;
    auto* newer = receive.links[in_view].newer;
    (older != nullptr ? older->links[in_view].newer : oldest_) = newer;
    (newer != nullptr ? newer->links[in_view].older : newest_) = older;
  }

  void add_indexed(Receive& receive) {
    auto index = find_index(receive);
    if (index == indexes_.end()) {
      index = indexes_.emplace(index, pattern_of(receive).view(), in_view);
    }
    index->insert(receive);
    by_source_.insert(receive);
  }

  [[gnu::noinline]] void remove_indexed(Receive& receive) noexcept {
    const auto index = find_index(receive);
    index->erase(receive);
    by_source_.erase(receive);
    if (index->empty() && indexes_.size() > kept_views) {
      std::swap(*index, indexes_.back());
      indexes_.pop_back();
    }
  }

  void index_oldest() {
    auto& receive = *oldest_;
    leave_line(receive);
    add_indexed(receive);
  }

  void index_whole_line() {
    while (oldest_ != nullptr) {
      index_oldest();
    }
  }

  [[gnu::noinline]] void add_out_of_order(Receive& receive) {
    index_whole_line();
    add_indexed(receive);
  }

  // The line. All in it are newer than all in the indexes.
  Receive* oldest_ = nullptr;
  Receive* newest_ = nullptr;
  std::uint64_t next_order_ = 0;
  std::size_t size_ = 0;
  match_index<Receive> by_source_{{.ignore = ~std::uint64_t{0}}, in_source};
  std::vector<match_index<Receive>> indexes_;
};

} // namespace weft::detail
