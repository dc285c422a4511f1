#pragma once

#include <span>
#include <string>
#include <string_view>

#include <weft/error.hpp>
#include <weft/options.hpp>

namespace weft::detail {

/// An option that can be set from text.
struct config_key {
  enum class shape : std::uint8_t { plain, list, path, secret };

  std::string_view name;
  /// Fails with what is allowed. A list's elements are joined by commas.
  result<> (*read)(runtime_options&, std::string_view text);
  shape form = shape::plain;
};

[[nodiscard]] std::span<const config_key> config_keys() noexcept;

/// Null if there is none.
[[nodiscard]] const config_key* find_config_key(std::string_view name) noexcept;

/// Reads the value and checks its range. The error names the key and what is allowed.
[[nodiscard]] result<> set_config_key(runtime_options& options, const config_key& key,
                                      std::string_view text);

} // namespace weft::detail
