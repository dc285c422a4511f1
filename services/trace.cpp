#include <weft/trace.hpp>

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include <fmt/format.h>

namespace weft {
namespace {

constexpr std::size_t trace_parent_bytes = 55;

/// `digits` has two for each byte. The specification allows lower case only.
bool read_hexadecimal(std::string_view digits, std::span<std::uint8_t> bytes) {
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    std::from_chars(&digits[2 * index], &digits[2 * index] + 2, bytes[index], 16);
  }
  return digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_zero(std::span<const std::uint8_t> bytes) {
  return std::ranges::count(bytes, 0) == std::ssize(bytes);
}

} // namespace

result<trace_parent> trace_parent::parse(std::string_view text) {
  auto parent = trace_parent{};
  std::uint8_t version = 0;
  const bool is_valid =
      text.size() >= trace_parent_bytes && text[2] == '-' && text[35] == '-' && text[52] == '-' &&
      read_hexadecimal(text.substr(0, 2), {&version, 1}) && version != 0xff &&
      read_hexadecimal(text.substr(3, 32), parent.trace_id) && !is_zero(parent.trace_id) &&
      read_hexadecimal(text.substr(36, 16), parent.parent_id) && !is_zero(parent.parent_id) &&
      read_hexadecimal(text.substr(53, 2), {&parent.flags, 1}) &&
      (text.size() == trace_parent_bytes || (version != 0 && text[trace_parent_bytes] == '-'));
  if (!is_valid) {
    return tl::unexpected{error{errc::invalid_argument,
                                "a traceparent is 00-, 32 hexadecimal digits, -, 16 more, -, and 2 "
                                "more, in lower case, and neither id is all zeros"}};
  }
  return parent;
}

std::string to_string(const trace_parent& parent) {
  return fmt::format("00-{:02x}-{:02x}-{:02x}", fmt::join(parent.trace_id, ""),
                     fmt::join(parent.parent_id, ""), parent.flags);
}

downstream::downstream(metadata_view given,
                       std::optional<std::chrono::steady_clock::time_point> deadline,
                       std::stop_token stop)
    : deadline_{deadline}, stop_{std::move(stop)} {
  const auto pass = [&](std::string_view key) {
    if (const auto value = given.find(key)) {
      std::ignore = metadata_.set(key, *value); // It has fitted once.
    }
  };
  if (const auto parent = given.find(trace_parent::key); parent && trace_parent::parse(*parent)) {
    pass(trace_parent::key);
    pass("tracestate");
  }
  pass("baggage");
}

operation_options downstream::options() const {
  auto made = operation_options{.stop = stop_, .metadata = metadata_};
  if (deadline_) {
    made.timeout = *deadline_ - std::chrono::steady_clock::now();
  }
  return made;
}

} // namespace weft
