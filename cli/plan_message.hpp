#pragma once

// A benchmark's plan, as the client tells it to the server.

#include <optional>
#include <span>
#include <vector>

#include "bench_protocol.hpp"
#include "wire_numbers.hpp"

namespace weft::cli::bench {

namespace plan_flag {
inline constexpr std::uint64_t from_region = 1;
inline constexpr std::uint64_t lend = 2;
inline constexpr std::uint64_t touch = 4;
} // namespace plan_flag

[[nodiscard]] inline std::vector<std::byte> write_plan(const plan& chosen) {
  // Only a get's payloads are the server's.
  const auto flags =
      (chosen.from_region && chosen.test == bench_test::get ? plan_flag::from_region : 0) |
      (chosen.lend ? plan_flag::lend : 0) | (chosen.touch ? plan_flag::touch : 0);
  const auto bytes = encode<5>({static_cast<std::uint64_t>(chosen.test), chosen.size,
                                chosen.verify ? 1U : 0U, chosen.ranges, flags});
  return {bytes.begin(), bytes.end() - (chosen.ranges == 0 && flags == 0 ? 16 : 0)};
}

/// Nothing if it is malformed, or there can be no such test.
[[nodiscard]] inline std::optional<plan> read_plan(std::span<const std::byte> bytes) {
  const auto padded = [](const numbers<3>& first) {
    return numbers<5>{first[0], first[1], first[2]};
  };
  const auto shorter = decode<3>(bytes);
  const auto fields = shorter ? padded(*shorter) : decode<5>(bytes);
  if (!fields || fields->front() >= bench_test_names.size()) {
    return std::nullopt;
  }
  const auto [test, size, verify, ranges, flags] = *fields;
  const auto read = plan{.test = static_cast<bench_test>(test),
                         .size = size,
                         .verify = verify != 0,
                         .from_region = (flags & plan_flag::from_region) != 0,
                         .ranges = ranges,
                         .lend = (flags & plan_flag::lend) != 0,
                         .touch = (flags & plan_flag::touch) != 0};
  return read.flaw().first.empty() ? std::optional{read} : std::nullopt;
}

} // namespace weft::cli::bench
