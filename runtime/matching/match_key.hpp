#pragma once

#include <cstdint>

namespace weft::detail {

/// What a message is matched by. Plain messages are a kind of their own, with tag 0.
struct match_key {
  static constexpr std::uint64_t any_source = ~std::uint64_t{0};

  friend bool operator==(const match_key&, const match_key&) = default;

  /// Its high bits are the good ones.
  [[nodiscard]] std::uint64_t hash() const noexcept {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const auto mixed = (tag ^ (2 * source + (tagged ? 1 : 0)) * golden_ratio) * golden_ratio;
    return (mixed ^ (mixed >> 32U)) * golden_ratio;
  }

  std::uint64_t source = any_source; ///< An endpoint's session_key().
  bool tagged = false;
  std::uint64_t tag = 0;
};

/// The part of a key that a receive looks at. Receives that share a view can be found by hashing,
/// and a program has few views.
struct match_view {
  [[nodiscard]] match_key of(const match_key& whole) const noexcept {
    return {any_source ? match_key::any_source : whole.source, whole.tagged, whole.tag & ~ignore};
  }

  friend auto operator<=>(const match_view&, const match_view&) = default;

  std::uint64_t ignore = 0;
  bool any_source = false;
};

struct match_pattern {
  [[nodiscard]] match_view view() const noexcept {
    return {ignore, key.source == match_key::any_source};
  }

  [[nodiscard]] bool accepts(const match_key& message) const noexcept {
    return key.tagged == message.tagged && ((key.tag ^ message.tag) & ~ignore) == 0 &&
           (key.source == match_key::any_source || key.source == message.source);
  }

  match_key key;
  std::uint64_t ignore = 0;
};

} // namespace weft::detail
