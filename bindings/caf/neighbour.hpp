#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include <weft/middleman.hpp>

#include "envelope.hpp"

namespace weft::detail::remote {

/// A session with another middleman, and the envelopes that wait for room in it. Any thread.
class neighbour : public std::enable_shared_from_this<neighbour> {
public:
  neighbour(endpoint session, std::string name, const middleman_options& options);

  [[nodiscard]] const endpoint& session() const noexcept { return session_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Never blocks. False once the session is ending: an envelope is never dropped from one that
  /// goes on.
  bool send(const envelope& sent);

  /// Ahead of the backlog, and of a hold.
  void send_first(const envelope& sent);

  /// Applies middleman_options::when_full, before `sender` sends that many bytes. Only a sender
  /// that keeps on waits, and never a shard's thread. `sender` is any number that tells it from
  /// others.
  void make_room(std::uint64_t sender, std::size_t bytes);

  /// The same for an envelope that is being forwarded: to wait is to take no more from `source`.
  void make_room_for(const neighbour& source);

  /// While it is held, all that is sent waits.
  void set_held(bool is_held);

  void await_empty_backlog(std::chrono::steady_clock::time_point deadline);

  /// Drops the backlog, and ends the session now.
  void abandon();

private:
  using byte_vector = std::vector<std::byte>;

  // These need the mutex.
  void drain();
  void handle_refusal(const error& why);
  void note_backlog(std::size_t bytes);
  void end(std::optional<duration> timeout);

  endpoint session_;
  std::string name_;
  std::size_t max_backlog_bytes_;
  full_backlog when_full_;
  std::atomic<bool> is_full_{false};

  std::mutex mutex_;
  std::condition_variable shrunk_;
  std::deque<byte_vector> backlog_;
  std::size_t backlog_bytes_ = 0;
  // These three are since it became full.
  std::unordered_map<std::uint64_t, std::size_t> bytes_by_sender_;
  std::size_t bytes_past_limit_ = 0;
  std::vector<endpoint> paused_sources_;
  bool is_held_ = false;
  bool awaits_room_ = false;
  bool is_ended_ = false;
};

} // namespace weft::detail::remote
