#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::cli {

/// The values go to the server, so they are fixed.
enum class bench_test : std::uint8_t {
  latency,
  stream,
  call,
  tagged,
  put,
  get,
  atomic,
  tagged_latency
};

inline constexpr auto bench_test_names = std::array<std::string_view, 8>{
    "latency", "stream", "call", "tagged", "put", "get", "atomic", "tagged-latency"};

/// In the order of weft::threading.
inline constexpr auto threading_names =
    std::array<std::string_view, 3>{"own_threads", "host_turned", "host_first"};

[[nodiscard]] constexpr std::string_view name_of(bench_test test) {
  return bench_test_names.at(static_cast<std::size_t>(test));
}

[[nodiscard]] constexpr bool takes_size(bench_test test, std::size_t size) noexcept {
  return test != bench_test::atomic || size == 4 || size == 8;
}

/// Whether its figure is half a round trip.
[[nodiscard]] constexpr bool is_one_way_latency(bench_test test) noexcept {
  return test == bench_test::latency || test == bench_test::tagged_latency;
}

} // namespace weft::cli
