#pragma once

#include <cstddef>
#include <optional>
#include <random>
#include <string>

#include <weft/options.hpp>
#include <weft/transport.hpp>

// What differs from one run of the suites to another: the transport, the pace and the seed.

namespace weft::test {

/// From WEFT_TEST_TRANSPORT; tcp if that is not set.
[[nodiscard]] transport transport_under_test();

/// Why the transport under test cannot be used here, and the remedy.
[[nodiscard]] std::optional<std::string> reason_to_skip();

[[nodiscard]] bool sanitized();

/// The length of a very long loop: `full`, but less under a sanitizer, on emulated RDMA or with
/// WEFT_TEST_QUICK. This is the only place where a test shrinks, and it says so in the output.
[[nodiscard]] std::size_t scaled(std::size_t full);

/// A time-out that a healthy peer has to beat: `usual`, but longer where everything is slow.
[[nodiscard]] duration stretched(duration usual);

/// How long a test waits for something that must happen before it calls that a hang.
[[nodiscard]] duration patience();

/// Prints its seed. WEFT_TEST_SEED replays one.
[[nodiscard]] std::mt19937_64 seeded_random();

/// From `low` to `high`, both included.
[[nodiscard]] std::size_t pick(std::mt19937_64& random, std::size_t low, std::size_t high);

/// Keeps the thread busy, to move a race. A sleep would be far coarser than the races are.
void dawdle(duration length);

/// The defaults, with only the transport under test allowed. With WEFT_TEST_KEY, all is encrypted.
[[nodiscard]] runtime_options test_options();

/// The same with one RDMA port at most, for a test that counts what each port has its own of.
[[nodiscard]] runtime_options one_port_options();

} // namespace weft::test
