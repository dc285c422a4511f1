#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <weft/weft.hpp>

namespace weft::sim {

/// The messages of all threads on one endpoint.
using stream_index = std::size_t;
using message_index = std::size_t;

/// Who started an operation, and how.
struct start_origin {
  std::size_t thread = 0;
  bool awaited = false; ///< It may wait for room, or for the next session.
};

/// Which promise is broken if `later` overtakes `earlier`. Threads take turns here, so the order of
/// an endpoint's one queue is known even between two of them.
[[nodiscard]] const char* order_fault(const start_origin& earlier, const start_origin& later);

struct message_facts {
  stream_index stream = 0;
  std::size_t size = 0;
  bool has_completion = false;
  bool unhandled = false; ///< Its id has no handler.
  message_id id{};
  bool forbids_gap = false; ///< It was sent with reset_on_gap.
  std::optional<duration> deadline{};
  bool cancellable = false;
  bool until_buffer_free = false;
  start_origin origin{};
};

/// What a host is promised, checked from what a host can see. It shares no code with the sessions.
/// It records and never throws, because weft catches what handlers throw.
class model {
public:
  /// With `lossless`, no fault is of a kind that may end a session.
  model(bool lossless, std::size_t max_window_bytes) noexcept
      : lossless_{lossless}, max_window_bytes_{max_window_bytes} {}

  [[nodiscard]] bool lossless() const noexcept { return lossless_; }
  [[nodiscard]] stream_index add_stream();
  [[nodiscard]] message_index next_message() const noexcept { return messages_.size(); }

  void accepted(const message_facts& facts);
  void refused(stream_index stream, errc why);
  /// A receiver had no memory for a large message of that session.
  void starved(std::uint64_t session) { ++starved_[session]; }
  void cancelled(message_index message) { messages_.at(message).cancelled = true; }
  void delivered(message_index message, std::size_t size, bool intact, std::uint64_t session);
  /// True if it has failed for a reason that only the end of its session can explain.
  [[nodiscard]] bool completed(message_index message, const error& outcome, duration now);

  /// Why messages that may leave no gap have been given up in the session that is ending.
  [[nodiscard]] std::set<errc> forbidden_gaps(stream_index stream, duration now) const;

  /// The receiver has looked at a message that it had borrowed, and is about to give it back.
  void loan_ended(message_index message, bool said_intact, bool is_unchanged);

  /// A flush that was accepted just before message `before` has succeeded.
  void flushed(stream_index stream, message_index before);

  void event(stream_index stream, const endpoint_event& what, const endpoint_info& info);
  void acknowledged(stream_index stream) { streams_.at(stream).must_refuse = false; }
  void must_acknowledge(stream_index stream) { streams_.at(stream).acknowledges = true; }

  /// A slow callback has kept every shard from turning for that time.
  void stood_still(duration from, duration to) { standstills_.emplace_back(from, to); }
  /// The time between the two in which shards could turn. Negative if `to` is the earlier.
  [[nodiscard]] duration time_to_act(duration from, duration to) const;

  /// From here on, sessions may end in order.
  void expect_closes() noexcept { closing_ = true; }

  /// Whether every message has been delivered, or its sender told otherwise.
  [[nodiscard]] bool settled() const;

  /// The checks that need the whole history.
  void finish();

  /// Adds to the trace.
  void mix(std::size_t seen);

  void require(bool promise, const std::string& broken);

  [[nodiscard]] bool was_delivered(message_index message) const {
    return messages_.at(message).session.has_value();
  }

  /// The first broken promise, or empty.
  [[nodiscard]] const std::string& fault() const noexcept { return fault_; }

  /// A digest of all that was seen, in order.
  [[nodiscard]] std::size_t trace() const noexcept { return trace_; }

private:
  struct message_record {
    message_facts facts;
    std::size_t generation = 0;             ///< How many sessions of its stream had ended before.
    std::optional<std::uint64_t> session{}; ///< Where it was delivered.
    std::optional<error> outcome{};
    bool cancelled = false;
    bool released = false; ///< Its completion has said only that its buffer is free.
  };

  struct stream_record {
    std::vector<message_index> messages{};
    std::vector<std::uint64_t> unconfirmed{}; ///< Told at the end of each generation.
    std::map<std::uint64_t, message_index> last_in_session{};
    std::map<std::uint64_t, std::uint64_t> epoch_of_session{};
    std::size_t bytes_in_flight = 0;
    bool acknowledges = false;
    bool must_refuse = false;
    bool closed = false;
  };

  void check(bool promise, message_index message, const char* broken);
  [[nodiscard]] bool is_settled(const message_record& record) const;
  /// Whether it has failed by its own deadline or cancellation.
  [[nodiscard]] static bool is_given_up(const message_record& record, duration now);
  void failed_without_completion(const stream_record& stream, const endpoint_event& what);
  void carry_over_awaited(const stream_record& stream);
  void check_generation(const stream_record& stream, std::size_t generation);

  bool lossless_;
  std::size_t max_window_bytes_;
  bool closing_ = false;
  std::vector<message_record> messages_;
  std::vector<stream_record> streams_;
  std::map<std::uint64_t, std::size_t> starved_; ///< By session.
  std::vector<std::pair<duration, duration>> standstills_;
  std::string fault_;
  std::size_t trace_ = 0;
};

} // namespace weft::sim
