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

/// Sets the keys of one source. Its credentials take the place of any other kind from earlier ones.
class config_layer {
public:
  explicit config_layer(runtime_options earlier) noexcept : options_{std::move(earlier)} {}

  /// Reads the value and checks its range. The error names the key and what is allowed.
  [[nodiscard]] result<> set(const config_key& key, std::string_view text);
  [[nodiscard]] const runtime_options& options() const noexcept { return options_; }

private:
  [[nodiscard]] result<> make_way_for(std::string_view credential);

  runtime_options options_;
  std::string_view credential_; ///< The kind that this source has given.
};

} // namespace weft::detail
