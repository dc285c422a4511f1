#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <weft/weft.hpp>

#include "bench_protocol.hpp"
#include "busy_poller.hpp"

namespace weft::cli {

struct bench_tally {
  std::uint64_t sent = 0;
  std::uint64_t received = 0; ///< As the server counted or confirmed them.
  std::uint64_t wrong = 0;    ///< At either end: not the bytes that were due.
};

/// A session with a benchmark server, which the main thread drives. That thread turns the shard,
/// or with `own_threads` sleeps while it waits. Callbacks may run on another thread. Every function
/// that waits throws `failure` if the session ends.
class bench_session {
public:
  /// Returns once the server is ready for `plan`.
  bench_session(const runtime_options& options, const std::string& address,
                const bench::plan& plan);
  bench_session(const bench_session&) = delete;
  bench_session& operator=(const bench_session&) = delete;

  /// What the server has counted, once it has handled all that was sent.
  [[nodiscard]] bench_tally ask_tally();

  /// The server's memory for puts, gets or atomics.
  [[nodiscard]] region_descriptor ask_memory();

  [[nodiscard]] const domain& service() const noexcept { return service_; }
  [[nodiscard]] const endpoint& server() const noexcept { return server_; }

  /// One for each time that the session got a new link.
  [[nodiscard]] std::vector<duration> pauses() const;

  /// Runs `task` on the shard.
  void post(std::function<void()> task);

  // Each of these takes one turn of the shard. With `own_threads` it sleeps instead:

  /// Until wake().
  void turn();
  /// Until the endpoint has room.
  void await_room();
  /// Until all operations so far have completed.
  void await_completions();

  /// For a callback that has done what the main thread waits for.
  void wake();

  /// Whether there is a value. After any error but `would_block`, the next turn() throws.
  template <class T>
  bool check(const result<T>& outcome) {
    if (!outcome && outcome.error().code() != errc::would_block) {
      note_error(outcome.error());
    }
    return outcome.has_value();
  }

  /// Tries again until `start` has its operation accepted.
  template <class Start>
  void insist(Start start) {
    while (!check(start())) {
      await_room();
    }
  }

private:
  void set_handlers();

  /// Waits for the tally that answers it.
  void send_control(message_id id, std::span<const std::byte> bytes);

  void note_error(const error& cause);
  void throw_if_failed() const;

  bench_tally tally_;
  std::atomic<bool> tally_arrived_{false}; ///< Publishes tally_.
  std::atomic<bool> failed_{false};

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  bool wake_due_ = false;
  std::vector<duration> pauses_;
  error failure_;
  endpoint server_;
  runtime node_; // After all that handlers touch, since it runs them while it is destroyed.
  domain service_;
  std::optional<busy_poller> poller_; ///< Empty with `own_threads`.
};

} // namespace weft::cli
