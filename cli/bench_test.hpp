#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::cli {

/// The values go to the server, so they are fixed.
enum class bench_test : std::uint8_t { latency, stream, call, tagged, put, get, atomic };

inline constexpr auto bench_test_names =
    std::array<std::string_view, 7>{"latency", "stream", "call", "tagged", "put", "get", "atomic"};

[[nodiscard]] constexpr std::string_view name_of(bench_test test) {
  return bench_test_names.at(static_cast<std::size_t>(test));
}

[[nodiscard]] constexpr bool takes_size(bench_test test, std::size_t size) noexcept {
  return test != bench_test::atomic || size == 4 || size == 8;
}

} // namespace weft::cli
