#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include <weft/options.hpp>

namespace weft::detail {

/// A key, which is free again when its last holder goes.
using held_key = std::shared_ptr<const std::uint64_t>;

/// The region keys of one auth key. Any thread.
///
/// In scalable mode the application's keys come first, from 0, and weft's reserved ones after them.
/// In basic mode weft counts upwards, and never runs out.
class key_space : public std::enable_shared_from_this<key_space> {
public:
  explicit key_space(const domain_options& options) noexcept
      : mode_{options.keys}, user_keys_{options.user_keys}, reserved_keys_{options.reserved_keys} {}

  [[nodiscard]] key_mode mode() const noexcept { return mode_; }

  [[nodiscard]] result<held_key> take_for_region(std::optional<std::uint64_t> wanted);
  [[nodiscard]] result<held_key> take_reserved();

  /// Whether half of the reserved keys are taken.
  [[nodiscard]] bool is_scarce();

private:
  [[nodiscard]] held_key hold(std::uint64_t key);

  key_mode mode_;
  std::uint64_t user_keys_;
  std::uint64_t reserved_keys_;
  std::mutex mutex_;
  std::set<std::uint64_t> taken_;
  std::uint64_t last_picked_ = 0;
};

} // namespace weft::detail
