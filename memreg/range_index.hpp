#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include <boost/intrusive/set.hpp>

#include "memreg/address_space.hpp"

namespace weft::detail {

/// Base of what a range_index holds. The range must not change while it is there.
struct indexed_range : boost::intrusive::set_base_hook<> {
  address_range range;
};

/// Finds the ranges that overlap a given one, among ranges that may overlap each other. It never
/// allocates.
///
/// Ranges of about one length share a tree, ordered by their start. So a search of each tree begins
/// a known distance before the query, and one huge range does not slow the search for small ones.
template <class Node>
class range_index {
public:
  void insert(Node& node) noexcept {
    trees_[tree_of(node)].insert(node);
    occupied_ |= std::uint64_t{1} << tree_of(node);
  }

  void erase(Node& node) noexcept {
    auto& tree = trees_[tree_of(node)];
    tree.erase(tree.iterator_to(node));
    occupied_ &= ~(std::uint64_t{tree.empty()} << tree_of(node));
  }

  /// Calls `visit` for each node that overlaps `query`, until it says true, and gives that node.
  /// `visit` may erase the node that it is given.
  template <class Visit>
  Node* find(address_range query, Visit visit) {
    for (auto left = occupied_; left != 0; left &= left - 1) {
      const auto number = static_cast<unsigned>(std::countr_zero(left));
      const auto reach = ~std::uintptr_t{0} >> (62 - 2 * number);
      auto& nodes = trees_[number];
      auto next = nodes.lower_bound(query.begin - std::min(query.begin, reach));
      while (next != nodes.end() && next->range.begin < query.end) {
        auto& node = static_cast<Node&>(*next++);
        if (node.range.end > query.begin && visit(node)) {
          return &node;
        }
      }
    }
    return nullptr;
  }

private:
  struct start_of {
    using type = std::uintptr_t;
    type operator()(const indexed_range& node) const noexcept { return node.range.begin; }
  };

  /// Tree n has the lengths below 4^(n + 1).
  static std::size_t tree_of(const Node& node) noexcept {
    return static_cast<std::size_t>(63 - std::countl_zero(node.range.size() | 1U)) / 2;
  }

  std::array<boost::intrusive::multiset<indexed_range, boost::intrusive::key_of_value<start_of>>,
             32>
      trees_;
  std::uint64_t occupied_ = 0;
};

} // namespace weft::detail
