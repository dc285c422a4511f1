#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "buffer_pool.hpp"
#include "busy_poller.hpp"
#include "latency_histogram.hpp"
#include "payload_sequence.hpp"
#include "units.hpp"

namespace weft::cli {

struct bench_tally {
  std::uint64_t sent = 0;
  std::uint64_t received = 0; ///< As the server counted them.
  std::uint64_t wrong = 0;    ///< At either end: not the bytes that were due next.
};

/// A session with a benchmark server. The calling thread turns the shard, so every send takes the
/// fast path. Every function throws `failure` if the session ends.
class bench_client {
public:
  /// Returns once the server is ready for messages of `size` bytes.
  bench_client(runtime_options options, const std::string& address, std::size_t size, bool verify);
  bench_client(const bench_client&) = delete;
  bench_client& operator=(const bench_client&) = delete;

  /// Makes `count` round trips, one after the other, and records how long each took.
  void ping_pong(std::uint64_t count, latency_histogram& round_trips);

  /// Returns once weft has accepted `count` more messages.
  void stream(std::uint64_t count);

  /// Returns once the server has handled all that was sent.
  [[nodiscard]] bench_tally confirm();

  [[nodiscard]] const endpoint& server() const noexcept { return server_; }

  /// One for each time that the session got a new link.
  [[nodiscard]] const std::vector<duration>& pauses() const noexcept { return pauses_; }

  void turn();

private:
  void set_handlers(const domain& service);
  void handle_pong(message pong);

  /// Waits for the tally that answers it.
  void send_control(message_id id, std::span<const std::byte> bytes);

  // These give false if nothing was sent. If that is for good, the next turn() throws.
  [[nodiscard]] bool try_send_payload(message_id id);
  [[nodiscard]] bool try_send_large(message_id id, std::span<const std::byte> bytes);
  [[nodiscard]] bool accepted(const result<>& outcome);

  void note_error(const error& cause);

  payload_sequence payloads_;
  buffer_pool pool_;
  bench_tally tally_;
  std::uint64_t wrong_at_server_ = 0;
  bool tally_arrived_ = false;
  std::size_t large_in_flight_ = 0;
  std::uint64_t pongs_due_ = 0;
  bool ping_due_ = false;
  latency_histogram* round_trips_ = nullptr;
  clock::time_point last_ping_;
  std::vector<duration> pauses_;
  error failure_;
  endpoint server_;
  runtime node_; // After all that handlers touch, since it runs them while it is destroyed.
  busy_poller poller_;
};

} // namespace weft::cli
