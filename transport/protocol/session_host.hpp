#pragma once

#include <weft/message.hpp>

#include "base/interface.hpp"
#include "transport/protocol/operation.hpp"
#include "transport/protocol/operation_header.hpp"

// What a session needs of the world around it. These are called from inside the session, and may
// send on it, but must not feed it frames or destroy it.

namespace weft::detail {

struct region_entry;
struct mapped_region;
struct borrowed_bytes;

/// A large transfer's right to memory that its host can ask back at any time.
class in_flight_reference : public interface {
public:
  [[nodiscard]] virtual bool is_recalled() const noexcept = 0;
};

/// What to do about the data of a large message.
enum class data_plan : std::uint8_t {
  fetch,
  discard, ///< The message succeeds without it.
  defer,   ///< See deferred_in.
};

/// Where a large transfer's bytes go.
struct target_buffer {
  scattered<mutable_bytes> bytes{};
  std::shared_ptr<void> owner{};
  std::shared_ptr<in_flight_reference> guard{};
  bool holds_later_ones = false; ///< Until it is delivered, none after it may be given a place.
  data_plan plan = data_plan::fetch;
};

/// A large transfer's bytes: the host's own, or a copy that `owner` keeps.
struct large_source {
  scattered<const_bytes> bytes{};
  std::shared_ptr<void> owner{};
  std::shared_ptr<in_flight_reference> guard{};
  /// A put's. The peer's host can see its bytes as they land, so the link must not let the peer
  /// read the source by itself unless it can stop that before the buffer is given back.
  bool lands_in_region = false;
  bool may_be_deferred = false; ///< It is for a receive, which the peer may not have posted.
  bool is_loan = false;         ///< The peer may read it in place. It is one span.

  [[nodiscard]] std::size_t copied_bytes() const noexcept { return owner ? bytes.size() : 0; }
};

/// The peer's answer to a request. A get's data is in place by now.
struct answer {
  errc status = errc::none;
  const_bytes bytes{};
  std::shared_ptr<void> owner{}; ///< If null, the bytes are gone after the call.
};

/// A region or a grant that the peer's NIC may use by itself, for as long as `guard` lasts.
struct lent_region {
  std::shared_ptr<const region_entry> basis;
  std::shared_ptr<in_flight_reference> guard;
};

/// Carries out the peer's operations, other than plain messages. An error fails that operation at
/// its sender, but `would_block` means: ask again at inbound::resume.
class operation_target : public interface {
public:
  [[nodiscard]] virtual errc serve(const arrival& small) = 0;
  /// The plan is `defer` only if `peer_can_defer`.
  [[nodiscard]] virtual result<target_buffer> find_target_buffer(const arrival& large,
                                                                 std::size_t size,
                                                                 bool peer_can_defer) = 0;
  [[nodiscard]] virtual errc serve_landed(const arrival& large, target_buffer& landed) = 0;

  /// Keeps a deferred message for a later receive. False if it has to wait in the lane after all.
  [[nodiscard]] virtual bool defer(const arrival& large, std::size_t size) = 0;
  virtual void serve_fetched(target_buffer& landed) = 0;

  /// The peer's NIC has carried this out. It can only wait, never fail.
  [[nodiscard]] virtual errc take_rma_notification(const arrival& done) = 0;

  /// All of the region or grant that `named` is in.
  [[nodiscard]] virtual result<lent_region> lend(const remote_range& named) = 0;

  /// A message that may have been told to wait, or been deferred, will never be served.
  virtual void forget(message_number message) = 0;

  /// This message is to be asked about again, and so are those after it.
  virtual void start_over_from(message_number message) = 0;

  /// The caller has given up a request that was served. `why` is `timed_out` or `cancelled`.
  virtual void abandon(message_number request, errc why) = 0;

  /// The same for a call that was not.
  virtual void skip_call(message_id /*id*/, errc /*why*/) {}

  /// The peer's clock read this, some time ago. See peer_clock.
  virtual void note_clock(std::uint64_t /*reading*/, bool /*afresh*/) {}

  /// Whether a call that was served still waits for its reply.
  [[nodiscard]] virtual bool owes_replies() = 0;
};

/// A link that carries some operations out by itself, and holds their frames back meanwhile.
class rma_offload : public interface {
public:
  /// Whether it may yet touch that operation's memory, here or at the peer.
  [[nodiscard]] virtual bool holds(message_number operation) const noexcept = 0;

  /// No link has sent any of the log from here on.
  [[nodiscard]] virtual log_position held_from() const noexcept = 0;
};

/// A link that sends the chunks of large transfers among its frames.
class chunk_carrier : public interface {
public:
  /// Stops reading the transfer's bytes, and stays up. False if only dropping the link can.
  [[nodiscard]] virtual bool give_back(transfer_id id) noexcept = 0;
};

/// A link over which the two sides map each other's regions.
class region_mapper : public interface {
public:
  /// Has the peer map one of this side's regions, if there is room to tell it now.
  virtual void share(const std::shared_ptr<const region_entry>& whole) = 0;

  /// The peer's region with this generation, or null if it is not mapped.
  [[nodiscard]] virtual const std::shared_ptr<const mapped_region>* find_mapped(
      std::uint64_t generation) const noexcept = 0;
};

/// How the handler of a message that was read in place has ended.
struct loan_outcome {
  errc status = errc::none;
  bool is_held = false; ///< The host keeps the bytes, and resolves the message when it lets go.
};

[[nodiscard]] inline error buffer_taken_back() {
  return {errc::link_lost, "the link was dropped to take a buffer back"};
}

class session_host : public interface {
public:
  /// Whether the host's code may be run for a message that has waited. If not, the host calls
  /// inbound::advance when it may.
  [[nodiscard]] virtual bool may_deliver(message_number /*next*/) { return true; }

  /// Runs the handler. `landed` is the buffer of a large message, and otherwise null. Gives `none`,
  /// `no_handler` or `handler_failed`, or for a small message `would_block` as may_deliver() would.
  [[nodiscard]] virtual errc deliver(message_id id, const_bytes body, receive_buffer* landed) = 0;

  /// The same for a lent message, whose bytes are still its sender's.
  [[nodiscard]] virtual loan_outcome deliver_in_place(message_id id, message_number number,
                                                      const borrowed_bytes& lent) = 0;

  /// These find room for a large message or reply. `would_block` means: ask again at a resume().
  [[nodiscard]] virtual result<receive_buffer> supply(message_id id, std::size_t size) = 0;
  [[nodiscard]] virtual result<receive_buffer> allocate_reply(std::size_t size) = 0;

  /// An incoming operation is being turned down.
  virtual void rejected(message_id id, errc why) = 0;

  /// An operation has ended.
  virtual void complete(operation ended, const result<>& outcome) = 0;
  virtual void answered(operation& ended, const answer& given) = 0;

  /// The same for a call that has succeeded, and that only its callback waits for.
  virtual void replied(callback<parcel>& done, bool wakes_caller, call_timing timing,
                       const_bytes reply) = 0;

  /// Comes just before a failed put's completion. The peer fails all that depends on that put
  /// until it gets a put-error acknowledgement with this number, which the host queues behind what
  /// it has accepted so far.
  virtual void put_failed(message_number put) = 0;

  /// The link must stop touching memory before this returns; the host then calls session::detach.
  virtual void drop_link(const error& why) = 0;

  /// Operations that have ended and that the host has yet to hear of. They still take their places.
  [[nodiscard]] std::size_t unreported() const noexcept { return unreported_; }

protected:
  std::size_t unreported_ = 0;
};

} // namespace weft::detail
