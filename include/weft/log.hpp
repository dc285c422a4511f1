#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace weft {

/// The values are fixed, and higher ones are graver.
enum class log_level : std::uint8_t { debug = 0, info = 10, warning = 20, error = 30 };

[[nodiscard]] std::string_view to_string(log_level level) noexcept;

struct log_record {
  log_level level = log_level::info;
  std::string text{}; ///< One line of printable ASCII, whatever a peer has said.
  /// Records of this level that the rate limit has dropped since the one before this.
  std::uint64_t dropped = 0;
};

/// Any of weft's threads may call it, several at once. It must neither block nor call weft. What it
/// throws is dropped.
using log_sink = std::function<void(const log_record&)>;

} // namespace weft
