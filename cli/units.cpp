#include "units.hpp"

#include <charconv>
#include <initializer_list>
#include <optional>

#include <fmt/core.h>

namespace weft::cli {
namespace {

struct unit {
  std::string_view suffix;
  std::uint64_t factor;
};

/// Low enough that a time can be added to a clock's reading without overflow.
constexpr std::uint64_t largest_value = std::uint64_t{1} << 60U;

std::optional<std::uint64_t> parse_scaled(std::string_view text,
                                          std::initializer_list<unit> units) {
  std::uint64_t number = 0;
  const auto* const end = text.data() + text.size();
  const auto [rest, problem] = std::from_chars(text.data(), end, number);
  for (const auto& [suffix, factor] : units) {
    if (problem == std::errc{} && suffix == std::string_view{rest, end} &&
        number <= largest_value / factor) {
      return number * factor;
    }
  }
  return std::nullopt;
}

tl::unexpected<error> not_a(std::string_view what, std::string_view text) {
  return tl::unexpected{error{errc::invalid_argument, fmt::format("'{}' is not a {}", text, what)}};
}

std::string format_scaled(double value, double step, std::initializer_list<const char*> names) {
  const auto* name = names.begin();
  for (; value >= step && name + 1 != names.end(); ++name) {
    value /= step;
  }
  return value < 999.5 ? fmt::format("{:.3g} {}", value, *name)
                       : fmt::format("{:.0f} {}", value, *name);
}

} // namespace

result<std::size_t> parse_size(std::string_view text) {
  const auto bytes = parse_scaled(
      text, {{"", 1}, {"B", 1}, {"KiB", 1U << 10U}, {"MiB", 1U << 20U}, {"GiB", 1U << 30U}});
  if (!bytes) {
    return not_a("size such as 8, 4KiB or 1MiB", text);
  }
  return *bytes;
}

result<duration> parse_time(std::string_view text) {
  constexpr std::uint64_t second = 1'000'000'000;
  const auto nanoseconds = parse_scaled(
      text, {{"ms", second / 1000}, {"s", second}, {"m", 60 * second}, {"h", 3600 * second}});
  if (!nanoseconds || *nanoseconds == 0) {
    return not_a("time above zero such as 500ms, 30s or 5m", text);
  }
  return duration{static_cast<duration::rep>(*nanoseconds)};
}

result<std::uint64_t> parse_count(std::string_view text) {
  const auto count = parse_scaled(text, {{"", 1}});
  if (!count || *count == 0) {
    return not_a("whole number above zero", text);
  }
  return *count;
}

std::string format_bytes(std::uint64_t bytes) {
  return format_scaled(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string format_byte_rate(double bytes_per_s) {
  return format_scaled(bytes_per_s, 1000, {"B/s", "kB/s", "MB/s", "GB/s"});
}

std::string format_message_rate(double messages_per_s) {
  return format_scaled(messages_per_s, 1000, {"messages/s", "k messages/s", "M messages/s"});
}

std::string format_time(seconds time) {
  return format_scaled(time.count() * 1e9, 1000, {"ns", "us", "ms", "s"});
}

} // namespace weft::cli
