#pragma once

#include <string>
#include <vector>

#include <weft/status.hpp>

namespace weft::cli {

/// A sentence for each outage that a node's status shows, in printable ASCII.
[[nodiscard]] std::vector<std::string> find_problems(const node_status& status);

/// Whether so many calls have failed in a row that it is no accident.
[[nodiscard]] constexpr bool keeps_failing(std::uint64_t failed_in_a_row) noexcept {
  return failed_in_a_row >= 3;
}

/// Such as "3 s ago".
[[nodiscard]] std::string format_age(duration age);

/// A node's own words, escaped.
[[nodiscard]] std::string printable(std::string_view words);

} // namespace weft::cli
