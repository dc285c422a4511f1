#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include <weft/error.hpp>
#include <weft/options.hpp>

namespace weft::cli {

using clock = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

/// Reads a whole number from 1 up.
[[nodiscard]] result<std::uint64_t> parse_count(std::string_view text);

// These pick a unit and keep three digits or so.
[[nodiscard]] std::string format_bytes(std::uint64_t bytes);
[[nodiscard]] std::string format_byte_rate(double bytes_per_s);
[[nodiscard]] std::string format_message_rate(double messages_per_s);
[[nodiscard]] std::string format_time(seconds time);

} // namespace weft::cli
