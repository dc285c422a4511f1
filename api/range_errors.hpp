#pragma once

// How a list of ranges is refused.

#include <string_view>

#include <fmt/format.h>

#include <weft/buffer.hpp>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"

namespace weft::detail {

/// `item` is what the list calls its entries.
[[nodiscard]] inline failure at_index(std::string_view item, std::size_t index, const error& why) {
  return failure{
      error{why.code(), fmt::format("{} {}: {}", item, index, why.message()), why.cause()}};
}

[[nodiscard]] inline result<> check_list_length(std::string_view item, std::size_t count) {
  if (count <= max_transfer_ranges) {
    return {};
  }
  return at_index(
      item, max_transfer_ranges,
      {errc::limit_reached, fmt::format("a list has at most {} entries, and this one has {}",
                                        max_transfer_ranges, count)});
}

/// For a list that has `so_far` bytes, and is about to get `more`.
[[nodiscard]] inline result<> check_list_bytes(std::size_t so_far, std::size_t more) {
  return more <= max_message_bytes - so_far
             ? result<>{}
             : fail(errc::message_too_large, "a list has at most 1 TiB in all");
}

[[nodiscard]] inline result<> check_bounds(std::uint64_t offset, std::uint64_t length,
                                           std::uint64_t region_bytes) {
  if (offset <= region_bytes && length <= region_bytes - offset) {
    return {};
  }
  return fail(errc::out_of_bounds, fmt::format("{} bytes from offset {} do not fit a region of {}",
                                               length, offset, region_bytes));
}

/// Runs `build`, whose memory is as long as a list of the host's, and so may be refused.
template <class Build>
[[nodiscard]] auto build_list(const Build& build) -> decltype(build()) {
  try {
    const auto may_fail = fallible_section{};
    return build();
  } catch (const std::bad_alloc&) {
    return failure{out_of_memory()};
  }
}

} // namespace weft::detail
