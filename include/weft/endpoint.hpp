#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include <weft/address.hpp>
#include <weft/buffer.hpp>
#include <weft/error.hpp>
#include <weft/message.hpp>
#include <weft/move_only.hpp>
#include <weft/options.hpp>
#include <weft/region.hpp>
#include <weft/transport.hpp>

namespace weft {

namespace detail {
class call_table;
class endpoint_state;
} // namespace detail

class claimed_message; // In weft/claimed_message.hpp.
class domain;          // In weft/domain.hpp.
class parcel;          // In weft/call.hpp.
class transfer;        // In weft/transfer.hpp.
struct receipt;        // In weft/pending.hpp.
struct bindings;       // In weft/completion_queue.hpp.
struct credit_levels;  // There too.

/// Matches the tags that equal `tag` in all the bits that are not set in `ignore`.
struct tag_pattern {
  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;
};

/// Runs exactly once, on the endpoint's shard, and never inside the call that was given it. If
/// that call returns an error it does not run at all. What it throws is counted and dropped.
using completion = std::function<void(const result<>&)>;

/// Fills the whole span that it is given. It must not call weft.
using packer = std::function<void(std::span<std::byte>)>;

enum class endpoint_status : std::uint8_t {
  connecting = 0, ///< No session yet. Sends are queued.
  connected = 1,
  degraded = 2, ///< The session has no link. Sends are queued.
  closed = 3,
  draining = 4, ///< It has a link, and the peer's runtime is leaving.
};

[[nodiscard]] std::string_view to_string(endpoint_status status) noexcept;

/// A snapshot. What the greeting tells is empty until there has been one.
struct endpoint_info {
  endpoint_status status = endpoint_status::connecting;
  /// The name in its certificate, or else the one that it gives itself. Escape it before printing.
  std::string peer_name{};
  address peer_address{};             ///< What was dialled, or else where the peer dialled from.
  std::uint64_t peer_incarnation = 0; ///< Random for each start of a runtime.
  std::uint64_t session_id = 0;       ///< The same at both ends.
  std::string channel{};
  std::uint64_t connection_id = 0;  ///< Counts from 0 for each peer and channel.
  transport link = transport::none; ///< The current link, or else the last one.
  std::uint64_t epoch = 0;          ///< Higher for each new link of a session.
  std::size_t shard = 0;
  error last_error{}; ///< Why the last link, dial or session failed.
  bool authenticated = false;
  bool encrypted = false; ///< The link is.
  /// The link is worse than one that this endpoint has had, or is TCP because RDMA did not work.
  bool fallback = false;
  std::uint64_t reconnects = 0;
  // These and the last two are up to a quarter of a second old.
  std::uint64_t send_backlog_bytes = 0;    ///< Accepted, and not yet acknowledged.
  std::uint64_t receive_backlog_bytes = 0; ///< Arrived, and not yet delivered.
  bool stalled = false; ///< For a second or more, this side's host has taken nothing of what waits.
  /// Whether this side dialled. Empty in the status of a node of release 0.1.
  std::optional<bool> dialled{};
  std::optional<duration> last_error_age{};
  /// For a second or more, the peer has taken nothing of what this side has sent.
  bool peer_stalled = false;
  /// Since the last answer from the peer's handlers. Cancelled calls do not count.
  std::uint64_t calls_failed_in_a_row = 0;
  /// For one that a peer opened: where it reached this node. Not in a weft::node_status.
  address local_address{};
  /// The peer is in this network namespace, so its death ends the session at once. Not in a
  /// weft::node_status.
  bool peer_is_local = false;
};

/// One end of a session with a peer. Messages arrive once and in order, whatever happens to the
/// links under it.
///
/// Copies name the same endpoint, and any thread may call any function. Operations from one thread
/// keep their order, in whichever style they are started. Destroying the last handle of a dialled
/// endpoint closes it in the background. Handles may outlive the runtime, and then say `closed`, as
/// an empty handle does.
class endpoint {
public:
  endpoint() noexcept = default;
  endpoint(const endpoint& other) noexcept;
  endpoint(endpoint&& other) noexcept = default;
  endpoint& operator=(const endpoint& other) noexcept;
  endpoint& operator=(endpoint&& other) noexcept;
  ~endpoint();

  /// Takes a copy of the whole message, or nothing and says `would_block`. If it fails later,
  /// that is an endpoint event.
  [[nodiscard]] result<> send(message_id id, std::span<const std::byte> bytes) const;

  /// As above, and `done` learns that the peer's handler has run, or why not. A large message is
  /// not copied: leave its bytes alone until then.
  [[nodiscard]] result<> send(message_id id, std::span<const std::byte> bytes, completion done,
                              const operation_options& options = {}) const;

  /// The same from a slice, which weft keeps alive for as long as it needs it.
  template <std::same_as<region_slice> Slice> // So that `{}` is still an empty span.
  [[nodiscard]] result<> send(message_id id, const Slice& source, completion done,
                              const operation_options& options = {}) const {
    if (done && source.bytes().size() >= large_message_bytes) {
      done = [source, done = std::move(done)](const result<>& outcome) { done(outcome); };
    }
    return send(id, source.bytes(), std::move(done), options);
  }

  /// The same from a container that is a temporary or is moved in, which weft then keeps.
  template <detail::temporary_container Bytes>
  [[nodiscard]] result<> send(message_id id, Bytes&& source, completion done,
                              const operation_options& options = {}) const {
    if (const std::span<const std::byte> bytes = source;
        !done || bytes.size() < large_message_bytes) {
      return send(id, bytes, std::move(done), options);
    }
    using container = std::remove_cvref_t<Bytes>;
    const auto kept = std::make_shared<container>(std::forward<Bytes>(source));
    auto sent = send(
        id, *kept, [kept, done = std::move(done)](const result<>& outcome) { done(outcome); },
        options);
    if constexpr (std::is_assignable_v<Bytes&, container>) {
      if (!sent) {
        source = std::move(*kept); // NOLINT(bugprone-use-after-move): for the caller to try again.
      }
    }
    return sent;
  }

  /// The same three with a completion that cannot be copied.
  template <class Source = std::span<const std::byte>, detail::move_only Done>
  [[nodiscard]] result<> send(message_id id, Source&& source, Done done,
                              const operation_options& options = {}) const {
    return send(id, std::forward<Source>(source),
                completion{detail::shared_function(std::move(done))}, options);
  }

  /// Copies the parts into one message.
  [[nodiscard]] result<> send_parts(message_id id,
                                    std::span<const std::span<const std::byte>> parts,
                                    completion done = {},
                                    const operation_options& options = {}) const;

  /// Has `pack` write `size` bytes straight into weft's buffer, before this returns. If it throws,
  /// nothing is sent and the exception passes through.
  [[nodiscard]] result<> send_packed(message_id id, std::size_t size, const packer& pack,
                                     completion done = {},
                                     const operation_options& options = {}) const;

  /// Completes when a send that said `would_block` is worth trying again, or with the error that
  /// sends now get.
  [[nodiscard]] result<> when_writable(completion done,
                                       const operation_options& options = {}) const;

  template <detail::move_only Done>
  [[nodiscard]] result<> when_writable(Done done, const operation_options& options = {}) const {
    return when_writable(completion{detail::shared_function(std::move(done))}, options);
  }

  // These describe an operation, which weft::pending then starts.

  /// A message for the peer's handler, as send().
  [[nodiscard]] pending<void> deliver(message_id id, buffer<const std::byte> source,
                                      const operation_options& options = {}) const;

  /// A message for the peer's handler, which on this host reads the slice in place. It completes
  /// when the peer is done with the bytes: after its handler, or when it lets go of what
  /// message::borrow gave it. Until then, write nothing to the slice. It may be lent to others
  /// meanwhile, and be read.
  ///
  /// It is an ordinary message on other links, below 64 KiB, and unless the slice is of a region
  /// from allocate_region with rights::remote_read. A time-out, a cancellation or the session's end
  /// takes the slice back, and the holder's loan::is_intact then says so.
  [[nodiscard]] pending<void> lend(message_id id, const region_slice& slice,
                                   const operation_options& options = {}) const;

  /// A message for the peer's receive(), or its receive_tagged(). It has succeeded once it is in
  /// that buffer, or in the peer's queue of unexpected messages. A large one that the peer has no
  /// room for stays here until a receive matches it.
  [[nodiscard]] pending<void> post(buffer<const std::byte> source,
                                   const operation_options& options = {}) const;
  [[nodiscard]] pending<void> send_tagged(std::uint64_t tag, buffer<const std::byte> source,
                                          const operation_options& options = {}) const;

  /// As those of weft::domain, for this peer's messages only. They fail if its session ends.
  [[nodiscard]] pending<receipt> receive(buffer<std::byte> target,
                                         const operation_options& options = {}) const;
  [[nodiscard]] pending<receipt> receive_tagged(tag_pattern wanted, buffer<std::byte> target,
                                                const operation_options& options = {}) const;
  [[nodiscard]] std::optional<receipt> probe(std::optional<tag_pattern> wanted) const;
  [[nodiscard]] std::optional<claimed_message> claim(std::optional<tag_pattern> wanted) const;

  /// A request for the peer's domain::on_call handler.
  [[nodiscard]] pending<parcel> call(message_id id, buffer<const std::byte> source,
                                     const operation_options& options = {}) const;

  /// `offset` counts from the start of the peer's region or grant, in either key mode.
  [[nodiscard]] pending<void> put(buffer<const std::byte> source, const region_descriptor& region,
                                  std::uint64_t offset,
                                  const operation_options& options = {}) const;
  [[nodiscard]] pending<void> get(buffer<std::byte> target, const region_descriptor& region,
                                  std::uint64_t offset,
                                  const operation_options& options = {}) const;

  /// One operation on several ranges, of any regions. If the peer refuses one, it touches none. The
  /// list has to last until the operation is accepted.
  [[nodiscard]] pending<void> put(std::span<const put_part> parts,
                                  const operation_options& options = {}) const;
  [[nodiscard]] pending<void> get(std::span<const get_part> parts,
                                  const operation_options& options = {}) const;

  /// Runs a prepared transfer, as one operation with one completion. If the peer refuses a range,
  /// it touches none. A transfer that fails, is cancelled or loses its region fails alone, so no
  /// later operation gets `put_failed` from it. With a peer of release 0.1 it is `unsupported`.
  [[nodiscard]] pending<void> run(const transfer& prepared,
                                  const operation_options& options = {}) const;

  /// The same, and once all of it has landed, the peer's handler for `id` gets a copy of
  /// `notification`, which is shorter than 64 KiB. After a failure, the peer gets nothing. The
  /// notification is sent as by send() without a completion, just before the transfer completes.
  [[nodiscard]] pending<void> run_and_notify(const transfer& prepared, message_id id,
                                             std::span<const std::byte> notification,
                                             const operation_options& options = {}) const;

  /// Each is applied exactly once. Those that fetch give the value that it found.
  template <atomic_word T>
  [[nodiscard]] pending<void> atomic(atomic_op op, const region_descriptor& region,
                                     std::uint64_t offset, std::type_identity_t<T> operand,
                                     const operation_options& options = {}) const;
  template <atomic_word T>
  [[nodiscard]] pending<T> fetch_atomic(atomic_op op, const region_descriptor& region,
                                        std::uint64_t offset, std::type_identity_t<T> operand,
                                        const operation_options& options = {}) const;
  template <atomic_word T>
  [[nodiscard]] pending<void> compare_swap(const region_descriptor& region, std::uint64_t offset,
                                           std::type_identity_t<T> expected,
                                           std::type_identity_t<T> desired,
                                           const operation_options& options = {}) const;
  template <atomic_word T>
  [[nodiscard]] pending<T> fetch_compare_swap(const region_descriptor& region, std::uint64_t offset,
                                              std::type_identity_t<T> expected,
                                              std::type_identity_t<T> desired,
                                              const operation_options& options = {}) const;

  /// Completes when all earlier operations have, each with its own result. It does not wait for a
  /// stream's end.
  [[nodiscard]] pending<void> flush(const operation_options& options = {}) const;

  /// Has later operations reported there, beside any callback. Bind once: each call keeps a little
  /// memory for as long as the endpoint lasts.
  [[nodiscard]] result<> bind(const bindings& wanted) const;
  [[nodiscard]] credit_levels credits() const noexcept;

  /// Holds back all of the peer's operations, until it runs out of credit and gets `would_block`.
  /// Called from the endpoint's handler, it takes effect before the next message.
  void pause_delivery() const;
  void resume_delivery() const;

  /// Accepts new work again after a `reset` event.
  void acknowledge_reset() const;

  /// After a `reset` event, gives a handle to this endpoint whose operations are accepted while all
  /// others are still refused. Bring the peer up to date through it, in as many round trips as that
  /// takes, and then call its acknowledge_reset().
  ///
  /// It is for that one reset. After another it is refused too, and its acknowledge_reset() does
  /// nothing. In all else it and its copies are ordinary handles.
  [[nodiscard]] endpoint begin_resync() const;

  /// For an exchange of several steps, such as a stream. Gives a handle whose operations are still
  /// accepted while either side closes or drains. That waits, up to its time-out, until the last
  /// copy of the handle is gone. It fails if the endpoint refuses new work, or the peer is
  /// draining.
  ///
  /// It is for the present session. In all else it and its copies are ordinary handles.
  [[nodiscard]] result<endpoint> hold_open() const;

  /// Changes those that are set, also for the link or the outage that is under way. For an endpoint
  /// that a peer opens, call it in domain::on_accept.
  [[nodiscard]] result<> set_timeouts(const endpoint_timeouts& timeouts) const;

  /// Gives up the current link as if it had broken. The session resumes on a new one.
  void drop_link() const;

  /// Refuses new work, delivers what both sides have sent, and ends with a `closed` event. After
  /// `timeout` (by default runtime_options::close_timeout) it ends without the peer.
  void close(std::optional<duration> timeout = {}) const;

  /// `handler` gets the cause once the endpoint has closed: on its shard after the `closed` event,
  /// or if that is past, inside this call. Any number may be added.
  void on_closed(std::function<void(const error&)> handler) const;

  [[nodiscard]] endpoint_info info() const;
  /// As that of info(), without taking a lock.
  [[nodiscard]] endpoint_status status() const noexcept;

  /// The handle is not empty.
  [[nodiscard]] weft::domain domain() const;

  /// A value of the host's, null at first. weft never looks at it.
  [[nodiscard]] void* context() const noexcept;
  void set_context(void* value) const noexcept;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const endpoint& left, const endpoint& right) noexcept;

private:
  friend class detail::call_table;
  friend class detail::endpoint_state;
  friend struct std::hash<endpoint>;

  [[nodiscard]] std::size_t hash() const noexcept;

  std::shared_ptr<detail::endpoint_state> state_;
};

} // namespace weft

/// It never changes. Endpoints on one named channel all hash alike, since two of those may turn out
/// to be the same.
template <>
struct std::hash<weft::endpoint> {
  [[nodiscard]] std::size_t operator()(const weft::endpoint& peer) const noexcept {
    return peer.hash();
  }
};
