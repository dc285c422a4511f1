#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <weft/address.hpp>
#include <weft/claimed_message.hpp>
#include <weft/completion_queue.hpp>
#include <weft/endpoint.hpp>
#include <weft/event.hpp>
#include <weft/message.hpp>
#include <weft/nic.hpp>
#include <weft/options.hpp>
#include <weft/pending.hpp>
#include <weft/region.hpp>

namespace weft {

namespace detail {
class domain_state;
} // namespace detail

/// A message in a subscriber's batch.
struct delivered_message {
  endpoint source;
  message_id id{};
  payload body;
};

/// What one subscription takes. An id belongs to the subscription or handler that named it last.
struct topics {
  std::vector<message_id> messages{};
  std::vector<message_id> calls{};
  bool events = false;
};

/// An item of domain::subscribe.
using incoming = std::variant<delivered_message, request, endpoint_event>;

/// What becomes of a large message that is posted or tagged, and finds no receive.
enum class large_unexpected : std::uint8_t {
  /// It is copied here and its send succeeds, if the receive budget has room. Otherwise as below.
  buffer_if_it_fits = 0,
  /// It stays at its sender until a receive matches it. Later messages go on.
  leave_at_sender = 1,
};

/// Handlers, listeners, endpoints and regions that are kept apart from the rest of a runtime, with
/// NICs and RDMA protection domains of their own. It lasts until close(), or its runtime's end.
///
/// Copies name the same domain, and any thread may call any function. A handler that is replaced
/// or removed gets nothing new, but another shard may still be inside it; shard::post gives a point
/// after which it is not.
class domain {
public:
  /// Sets, replaces or with an empty handler removes. Without a supplier, weft allocates for large
  /// messages, within the receive budget.
  void on_message(message_id id, message_handler handler, buffer_supplier supplier = {}) const;

  /// The same for calls, which have ids apart from messages.
  void on_call(message_id id, call_handler handler) const;

  // The same two with a handler that cannot be copied.
  template <detail::move_only Handler>
  void on_message(message_id id, Handler handler, buffer_supplier supplier = {}) const {
    on_message(id, message_handler{detail::shared_function(std::move(handler))},
               std::move(supplier));
  }
  template <detail::move_only Handler>
  void on_call(message_id id, Handler handler) const {
    on_call(id, call_handler{detail::shared_function(std::move(handler))});
  }

  /// What the runtime's metrics and status call that call id, in place of its number. The first
  /// name stays, and is cut to 64 bytes.
  void name_method(message_id id, std::string_view name) const;

  /// In place of a handler: has them pushed in batches, from shard 0. While there is no subscriber
  /// they wait for the next. A message counts against the receive budget until its batch is gone.
  /// Past 65,536 waiting ones, calls fail with `request_dropped`. Events are dropped as
  /// docs/guarantees.md says, but never the last `reset` or the `closed` of an endpoint that a
  /// subscriber has seen.
  [[nodiscard]] result<> subscribe_messages(message_id id,
                                            subscriber<delivered_message> target) const;
  [[nodiscard]] result<> subscribe_calls(message_id id, subscriber<request> target) const;
  [[nodiscard]] result<> subscribe_events(subscriber<endpoint_event> target) const;
  /// The same for several ids, calls and events together, in each endpoint's order. Subscribing to
  /// the same topics again replaces the subscriber, which then gets what the last one left.
  [[nodiscard]] result<> subscribe(const topics& wanted, subscriber<incoming> target) const;

  /// Takes the next message that any peer posts, or has posted. Each peer's messages are matched in
  /// order, with the oldest receive that fits them. One that is too small fails with `truncated`.
  /// It completes on the shard that started it, or else on shard 0.
  [[nodiscard]] pending<receipt> receive(buffer<std::byte> target,
                                         const operation_options& options = {}) const;
  [[nodiscard]] pending<receipt> receive_tagged(tag_pattern wanted, buffer<std::byte> target,
                                                const operation_options& options = {}) const;

  /// Ends a receive that has this operation_options::context with `cancelled`, be it the domain's
  /// or an endpoint's. False if there is none that still waits for a match: unlike a stop token,
  /// this never interrupts a message, and costs a receive nothing. It searches all posted receives.
  bool cancel_receive(std::uint64_t context) const; // NOLINT(modernize-use-nodiscard)

  /// The message that such a receive would get now, which stays. Empty `wanted` means a plain one.
  [[nodiscard]] std::optional<receipt> probe(std::optional<tag_pattern> wanted) const;
  /// As probe(), and takes the message out of matching, so that no other receive can get it.
  [[nodiscard]] std::optional<claimed_message> claim(std::optional<tag_pattern> wanted) const;
  /// For messages that arrive from now on. A peer of release 0.1 cannot keep a message back, so its
  /// messages are buffered if they fit, and otherwise hold up its later ones.
  void set_large_unexpected(large_unexpected policy) const noexcept;

  /// For the domain's own receives, and for each endpoint that is made from now on.
  [[nodiscard]] result<> bind(const bindings& wanted) const;
  [[nodiscard]] credit_levels credits() const noexcept;

  void on_accept(accept_handler handler) const;
  void on_event(event_handler handler) const;

  template <detail::move_only Handler>
  void on_event(Handler handler) const {
    on_event(event_handler{detail::shared_function(std::move(handler))});
  }

  /// Accepts peers at `host:port`; set the handlers first. Port 0 picks a free one. A name is
  /// resolved in the calling thread. Gives the address that was bound.
  [[nodiscard]] result<address> listen(std::string_view where) const;

  /// Closes the listener at an address that listen() gave, and frees its port at once. Sessions
  /// that came through it go on, but cannot get another link until something listens there again.
  [[nodiscard]] result<> stop_listening(const address& bound) const;

  /// Gives an endpoint that is usable at once, and dials behind the scenes until the peer answers.
  [[nodiscard]] result<endpoint> connect(std::string_view where,
                                         const connect_options& options = {}) const;

  // These two complete on the shard that started them, or else on shard 0.

  /// A timer. `done` gets success after `delay`, or sooner `cancelled`, or `closed` as the runtime
  /// ends.
  [[nodiscard]] result<> after(duration delay, completion done,
                               const std::stop_token& stop = {}) const;

  template <detail::move_only Done>
  [[nodiscard]] result<> after(duration delay, Done done, const std::stop_token& stop = {}) const {
    return after(delay, completion{detail::shared_function(std::move(done))}, stop);
  }

  /// Looks up the numeric addresses of `host:port`, best first, without blocking. If the runtime
  /// ends first, `done` is dropped.
  [[nodiscard]] result<> resolve(std::string_view where, callback<std::vector<address>> done) const;

  // These are for libraries that are built on weft.

  /// For work that a handler has passed to another thread. A drain, and so the runtime's
  /// destructor, waits up to its time-out until the last copy of what this gives is gone.
  [[nodiscard]] std::shared_ptr<void> delay_drain() const;

  /// Counts a call that found no endpoint to take it, as `not_sent`. `name` may be null.
  void count_unsent_call(message_id id, const char* name) const;

  /// Call it before sleeping on something that a callback will signal. Says `would_deadlock` where
  /// pending::wait does, and otherwise does as shard::hand_over.
  [[nodiscard]] result<> prepare_to_block() const;

  /// The object that the domain keeps under `name` until it closes. If there is none, `make` gives
  /// it; of several threads that do so at once, all get the first. Null once it has closed.
  [[nodiscard]] std::shared_ptr<void> attachment(
      std::string_view name, const std::function<std::shared_ptr<void>()>& make) const;

  /// The open endpoints, oldest first.
  [[nodiscard]] std::vector<endpoint_info> peers() const;

  /// Reads the key file or the certificate again, in the calling thread. Later handshakes use them,
  /// here and in the domains that share them, and sessions go on. After an error nothing changes.
  [[nodiscard]] result<> reload_credentials() const;
  /// The same with a new domain_options::auth_key, which takes the place of any files.
  [[nodiscard]] result<> reload_credentials(std::string auth_key) const;

  /// Registers the host's memory, and pins it on each of the domain's RDMA devices.
  [[nodiscard]] result<region> register_region(std::span<std::byte> bytes,
                                               const region_options& options = {}) const;

  /// Makes a region of zeroed shared memory. With rights::remote_read, a peer on this host maps
  /// all of it once it gets from it, or is sent or lent a large part of it, and reads it in place.
  [[nodiscard]] result<region> allocate_region(std::size_t size,
                                               const region_options& options = {}) const;

  [[nodiscard]] result<nic> allocate_nic(const nic_options& options = {}) const;

  /// Closes the listeners and the devices, and frees the name. Says `busy` while the domain has an
  /// endpoint, a region or a NIC allocation, and for the runtime's own.
  [[nodiscard]] result<> close() const;

protected:
  explicit domain(std::shared_ptr<detail::domain_state> state) noexcept;

private:
  friend class endpoint;
  friend class runtime;

  std::shared_ptr<detail::domain_state> state_;
};

} // namespace weft
