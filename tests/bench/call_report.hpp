#pragma once

#include <cstddef>
#include <ctime>
#include <string>

#include <fmt/core.h>

#include "process_pair.hpp"

// How the benchmarks of calls measure, so that weft and its peers are measured alike.

namespace weft::bench {

[[nodiscard]] inline double processor_seconds() noexcept {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

/// In the server, while its own threads serve: tells the client how much processor time it has had.
inline void attend_client(const process_pair& pair) {
  std::ignore = pair.swap("warm");
  const auto before = processor_seconds();
  std::ignore = pair.swap("done");
  std::ignore = pair.swap(std::to_string(processor_seconds() - before));
}

/// In the client: prints the seconds that each of `count` calls takes, by the clock and then on the
/// processors of both ends together.
template <class Run>
void report_calls(const process_pair& pair, std::size_t count, const Run& run) {
  run(count / 10 + 1);
  std::ignore = pair.swap("warm");
  const auto before = processor_seconds();
  const auto start = std::chrono::steady_clock::now();
  run(count);
  const auto elapsed = std::chrono::duration<double>{std::chrono::steady_clock::now() - start};
  const auto own = processor_seconds() - before;
  std::ignore = pair.swap("done");
  const auto both = own + std::stod(pair.swap("thanks"));
  const auto calls = static_cast<double>(count);
  fmt::print("{} {}\n", elapsed.count() / calls, both / calls);
}

} // namespace weft::bench
