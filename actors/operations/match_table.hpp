#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include <boost/container_hash/hash.hpp>

// The two sides of tag matching, as plain tables. Exact tags are hashed, so they cost the same
// however many wait; a pattern with an ignore mask is compared with each in turn.

namespace weft::detail {

/// What a message is matched by. Plain messages are a kind of their own, with tag 0.
struct match_key {
  static constexpr std::uint64_t any_source = ~std::uint64_t{0};

  [[nodiscard]] match_key from_anyone() const noexcept { return {any_source, tagged, tag}; }

  friend bool operator==(const match_key&, const match_key&) = default;

  struct hash {
    std::size_t operator()(const match_key& key) const noexcept {
      auto mixed = std::size_t{key.tag};
      boost::hash_combine(mixed, key.source * 2 + (key.tagged ? 1 : 0));
      return mixed;
    }
  };

  std::uint64_t source = any_source; ///< An endpoint's session_key().
  bool tagged = false;
  std::uint64_t tag = 0;
};

struct match_pattern {
  [[nodiscard]] bool accepts(const match_key& message) const noexcept {
    return key.tagged == message.tagged && ((key.tag ^ message.tag) & ~ignore) == 0 &&
           (key.source == match_key::any_source || key.source == message.source);
  }

  match_key key;
  std::uint64_t ignore = 0;
};

/// Items that are found by number or by key, the lowest number first.
template <class Item>
class match_table {
public:
  [[nodiscard]] std::size_t size() const noexcept { return items_.size(); }

protected:
  struct entry {
    match_pattern pattern;
    Item item;
  };

  static constexpr std::uint64_t nothing = ~std::uint64_t{0};

  void index(const match_key& key, std::uint64_t number) { by_key_[key].insert(number); }

  void unindex(const match_key& key, std::uint64_t number) {
    const auto line = by_key_.find(key);
    line->second.erase(number);
    if (line->second.empty()) {
      by_key_.erase(line);
    }
  }

  [[nodiscard]] std::uint64_t first_with(const match_key& key) const {
    const auto line = by_key_.find(key);
    return line == by_key_.end() ? nothing : *line->second.begin();
  }

  std::unordered_map<std::uint64_t, entry> items_;

private:
  std::unordered_map<match_key, std::set<std::uint64_t>, match_key::hash> by_key_;
};

/// Receives that wait for a message.
template <class Item>
class posted_table : public match_table<Item> {
public:
  void add(std::uint64_t number, const match_pattern& pattern, Item item) {
    this->items_.emplace(number, typename posted_table::entry{pattern, std::move(item)});
    if (pattern.ignore == 0) {
      this->index(pattern.key, number);
    } else {
      masked_.emplace(number, pattern);
    }
  }

  [[nodiscard]] std::optional<Item> remove(std::uint64_t number) {
    auto node = this->items_.extract(number);
    if (!node) {
      return std::nullopt;
    }
    if (masked_.erase(number) == 0) {
      this->unindex(node.mapped().pattern.key, number);
    }
    return std::move(node.mapped().item);
  }

  [[nodiscard]] std::optional<Item> take_match(const match_key& message) {
    auto best = std::min(this->first_with(message), this->first_with(message.from_anyone()));
    for (auto next = masked_.begin(); next != masked_.end() && next->first < best; ++next) {
      best = next->second.accepts(message) ? next->first : best;
    }
    return remove(best);
  }

private:
  std::map<std::uint64_t, match_pattern> masked_;
};

/// Messages that wait for a receive.
template <class Item>
class unexpected_table : public match_table<Item> {
public:
  void add(const match_key& key, Item item) {
    const auto number = ++added_;
    this->items_.emplace(number, typename unexpected_table::entry{{key}, std::move(item)});
    this->index(key, number);
    this->index(key.from_anyone(), number);
    in_order_.emplace_hint(in_order_.end(), number, key);
  }

  [[nodiscard]] const Item* peek(const match_pattern& receive) const {
    const auto found = this->items_.find(find(receive));
    return found == this->items_.end() ? nullptr : &found->second.item;
  }

  [[nodiscard]] std::optional<Item> take_match(const match_pattern& receive) {
    auto node = this->items_.extract(find(receive));
    if (!node) {
      return std::nullopt;
    }
    this->unindex(node.mapped().pattern.key, node.key());
    this->unindex(node.mapped().pattern.key.from_anyone(), node.key());
    in_order_.erase(node.key());
    return std::move(node.mapped().item);
  }

private:
  [[nodiscard]] std::uint64_t find(const match_pattern& receive) const {
    if (receive.ignore == 0) {
      return this->first_with(receive.key);
    }
    for (const auto& [number, key] : in_order_) {
      if (receive.accepts(key)) {
        return number;
      }
    }
    return this->nothing;
  }

  std::map<std::uint64_t, match_key> in_order_;
  std::uint64_t added_ = 0;
};

} // namespace weft::detail
