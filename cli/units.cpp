#include "units.hpp"

#include <charconv>
#include <initializer_list>

#include <fmt/core.h>

namespace weft::cli {
namespace {

std::string format_scaled(double value, double step, std::initializer_list<const char*> names) {
  const auto* name = names.begin();
  for (; value >= step && name + 1 != names.end(); ++name) {
    value /= step;
  }
  return value < 999.5 ? fmt::format("{:.3g} {}", value, *name)
                       : fmt::format("{:.0f} {}", value, *name);
}

} // namespace

result<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
  if (problem != std::errc{} || end != text.end() || count == 0) {
    return tl::unexpected{
        error{errc::invalid_argument, fmt::format("'{}' is not a whole number above zero", text)}};
  }
  return count;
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
