#pragma once

#include <cstdint>
#include <memory>

#include "bench_protocol.hpp"
#include "bench_session.hpp"
#include "latency_histogram.hpp"

namespace weft::cli {

/// The client's side of one test. It must outlive its session, which runs its callbacks to the end.
class workload {
public:
  workload() = default;
  workload(const workload&) = delete;
  workload& operator=(const workload&) = delete;
  virtual ~workload() = default;

  /// Does `count` more operations. Messages that get no answer may still be on their way
  /// afterwards; all else has completed.
  virtual void run(std::uint64_t count) = 0;

  /// Adds what this end knows to the server's tally.
  virtual void complete(bench_tally& tally) const = 0;

  /// Where a ping-pong records its round trips. Null for a stream.
  [[nodiscard]] virtual latency_histogram* round_trips() noexcept { return nullptr; }
};

/// For latency, tagged-latency and call.
[[nodiscard]] std::unique_ptr<workload> make_ping_pong(bench_session& session,
                                                       const bench::plan& plan);

/// For stream and tagged.
[[nodiscard]] std::unique_ptr<workload> make_message_stream(bench_session& session,
                                                            const bench::plan& plan);

/// For put, get and atomic.
[[nodiscard]] std::unique_ptr<workload> make_access_stream(bench_session& session,
                                                           const bench::plan& plan);

} // namespace weft::cli
