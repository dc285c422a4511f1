#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include <weft/async.hpp>

// Streaming calls whose items are bytes. <weft/stream.hpp> gives them types.

namespace weft {

namespace detail {
class stream_state;
} // namespace detail

/// A domain that has opened or served a stream uses this message id for all streams' items.
inline constexpr auto stream_message_id = message_id{0xffff};

/// How many that one end has opened may be under way on an endpoint. Each takes one of its 4,096
/// places for operations, and their items and other calls need the rest.
inline constexpr std::size_t max_streams = 2048;

/// For the items that this end reads.
struct stream_limits {
  /// How far the writer may be ahead of the reader, counting 64 bytes more for each item. From
  /// 64 KiB to 1 GiB. One item that is longer than this still gets through.
  std::size_t window_bytes = std::size_t{256} << 10U;
  /// A longer item ends the stream with `message_too_large`.
  std::size_t max_item_bytes = std::size_t{64} << 20U;
};

/// One end of a streaming call. Each end writes items that the other reads, once and in order, and
/// the server ends the call. A reader that is behind holds up its own stream and no other.
///
/// Neither side's close or drain ends a stream before its time-out. Copies name the same end, and
/// any thread may use them. Destroying the last one, while no read or write waits, is cancel().
class byte_stream {
public:
  using item = std::vector<std::byte>;

  /// Starts the call. Its options are those of any call, so a time-out is for the whole stream.
  [[nodiscard]] static result<byte_stream> open(const weft::endpoint& peer, message_id id,
                                                const operation_options& options = {},
                                                const stream_limits& limits = {});

  /// Takes the place of the domain's handler for the call `id`. `handler` runs on the endpoint's
  /// shard, and must not block. Throws std::invalid_argument for limits that are out of range.
  static void serve(const domain& node, message_id id, std::function<void(byte_stream)> handler,
                    const stream_limits& limits = {});

  // Of these two's options, only `timeout` and `stop` count. They give up the one read or write,
  // which has then had no effect.

  /// Gives the next item, or nothing after the last. At the client, nothing means that the server
  /// has ended the call well, and the server's failure comes after all of its items too.
  [[nodiscard]] async<std::optional<item>> read(const operation_options& options = {}) const;

  /// Completes when the stream has taken the item, which is once the window has room. Until then,
  /// leave the bytes alone. It fails once the call has ended: read() to learn how.
  [[nodiscard]] async<void> write(buffer<const std::byte> bytes,
                                  const operation_options& options = {}) const;

  /// After the writes that have been started, no item follows. At the server, that ends the call.
  void close() const;

  /// At the server: as close(), and the client gets `why` as from request::fail. At the client it
  /// is cancel().
  void fail(const error& why) const;

  /// Ends the call now, unless the server has closed. Items under way are lost, and the other end
  /// gets an error.
  void cancel() const;

  [[nodiscard]] const weft::endpoint& endpoint() const noexcept;

  // As those of weft::request. At the client, the first two are empty.
  [[nodiscard]] metadata_view metadata() const noexcept;
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> deadline() const noexcept;
  [[nodiscard]] std::stop_token stop_token() const noexcept;

private:
  explicit byte_stream(const std::shared_ptr<detail::stream_state>& state);

  std::shared_ptr<detail::stream_state> state_; ///< Its deleter cancels.
};

} // namespace weft
