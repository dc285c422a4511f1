#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "services/stream_frames.hpp"
#include "services/stream_table.hpp"
#include "services/waiter.hpp"

namespace weft::detail {

/// One end of a stream. Any thread; the host's code never runs under its mutex.
///
/// The call that opens a stream stays open for all of its life, and so gives it a deadline, a
/// cancellation, the news of its session's end, and a result. Items travel as messages. A reply may
/// overtake messages, so the server replies only once its last message has been delivered.
class stream_state : public std::enable_shared_from_this<stream_state> {
public:
  using next_item = std::optional<byte_stream::item>;

  /// `held` is from hold_open().
  stream_state(std::shared_ptr<stream_table> table, endpoint peer, endpoint held, stream_id id,
               bool is_client, const stream_limits& limits);

  // One of these comes first.
  [[nodiscard]] result<> begin_as_client(message_id method, operation_options options);
  [[nodiscard]] bool begin_as_server(request asked, std::uint64_t credit);

  // As async::starter. `handle` is kept while the operation waits.
  [[nodiscard]] std::optional<result<next_item>> read(callback<next_item> done,
                                                      const operation_options& options,
                                                      const std::shared_ptr<void>& handle);
  [[nodiscard]] std::optional<result<>> write(const buffer<const std::byte>& bytes, completion done,
                                              const operation_options& options,
                                              const std::shared_ptr<void>& handle);

  /// At the server, `why` is the call's failure, if any.
  void close(const error& why);
  /// `why` is what this end's operations then give, and a server's client.
  void cancel(const error& why);

  /// On the shard.
  void handle(const stream_frame& frame);

  [[nodiscard]] stream_id id() const noexcept { return id_; }
  [[nodiscard]] bool is_client() const noexcept { return is_client_; }
  [[nodiscard]] const endpoint& peer() const noexcept { return peer_; }
  [[nodiscard]] const domain& home() const noexcept { return home_; }
  [[nodiscard]] metadata_view metadata() const noexcept { return metadata_; }
  [[nodiscard]] auto deadline() const noexcept { return deadline_; }
  [[nodiscard]] std::stop_token stop_token() const noexcept { return stop_.get_token(); }

private:
  struct waiting_write {
    std::shared_ptr<waiter<void>> waiting;
    buffer<const std::byte> bytes;
  };

  enum class writing : std::uint8_t { open, closing, closed };

  /// On the shard: the call is over, as the client's completion or the server's token says.
  void on_call_end(const error& why);
  /// On the shard: the server's last message has been delivered, or never will be.
  void on_end_delivered();

  // Under the mutex.
  [[nodiscard]] std::optional<result<next_item>> take_item();
  [[nodiscard]] error refusal_to_write() const;
  void send(stream_frame_kind kind, std::span<const std::byte> body, completion done = {});
  void send_credit();
  void begin_item(buffer<const std::byte> bytes);
  [[nodiscard]] bool send_parts(std::span<const std::byte>& rest);
  void advance_writes(due_callbacks& due);
  void serve_reads(due_callbacks& due);
  void answer();
  void abort(const error& why, due_callbacks& due);
  void end(const error& why, due_callbacks& due);

  std::shared_ptr<stream_table> table_;
  const endpoint peer_;
  const domain home_ = peer_.domain();
  const stream_id id_;
  const bool is_client_;
  const std::uint64_t window_bytes_;
  weft::metadata metadata_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  std::stop_source stop_; ///< At the client, it cancels the call.
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;

  std::mutex mutex_;
  endpoint held_;
  std::optional<request> call_; ///< The server's, until it has been answered.
  stream_inbox inbox_;
  waiting_line<plain_wait<next_item>> reads_;
  waiting_line<waiting_write> writes_;
  std::optional<buffer<const std::byte>> unsent_; ///< The rest of an item that has been begun.
  std::uint64_t credit_ = min_stream_window_bytes;
  std::uint64_t spent_ = 0;
  writing writing_ = writing::open;
  error status_;                ///< What the server is to answer.
  std::optional<error> ending_; ///< Set once the call is over. It is empty after a good end.
};

} // namespace weft::detail
