#pragma once

#include <cstdint>
#include <optional>

#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/session/delivery.hpp"
#include "runtime/session/endpoint_reporter.hpp"
#include "runtime/session/mapped_gets.hpp"
#include "runtime/session/nic_holdings.hpp"
#include "runtime/session/responder.hpp"
#include "runtime/session/send_backlog.hpp"
#include "runtime/session/session_record.hpp"
#include "runtime/shard/actor_context.hpp"
#include "transport/protocol/session.hpp"

namespace weft::detail {

class link_driver;

/// The part of an endpoint that only its shard's owner uses: the session, with the backlog in front
/// of it and the host behind it. It outlives each life of the endpoint's actor.
class session_state {
public:
  /// What one life of the actor lends it.
  struct actor_parts {
    actor_context* actor = nullptr;
    link_driver* driver = nullptr;
    timer* deadlines = nullptr; ///< Leads to expire_operations().
  };

  explicit session_state(endpoint_state& endpoint);

  [[nodiscard]] endpoint_state& endpoint() const noexcept { return *endpoint_; }
  [[nodiscard]] bool ended() const noexcept { return !session_; }
  [[nodiscard]] session& protocol() noexcept { return *session_; }
  [[nodiscard]] session_record& record() noexcept { return record_; }
  [[nodiscard]] send_backlog& backlog() noexcept { return backlog_; }
  [[nodiscard]] delivery& host() noexcept { return delivery_; }
  [[nodiscard]] mapped_gets& direct_gets() noexcept { return direct_gets_; }
  [[nodiscard]] call_table& calls() noexcept { return responder_.calls(); }
  [[nodiscard]] endpoint_reporter& reporter() noexcept { return reporter_; }
  /// Null between two lives of the actor.
  [[nodiscard]] link_driver* driver() const noexcept { return life_.driver; }
  /// A life of the actor begins, or with empty parts, ends.
  void lend_to(const actor_parts& life);

  /// Runs the session's code. Its allocations may fail, and any exception resets the session, whose
  /// numbers may be wrong by then.
  template <class Work>
  void in_session(const Work& work) noexcept {
    try {
      const auto may_fail = fallible_section{};
      work();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// The session may be in a state that its code does not expect. It loses its link now, and the
  /// actor's next life resets it.
  void distrust(const error& why) noexcept;

  // Sending.
  /// Takes over what has been submitted, and has its deadlines watched.
  void take_submissions();
  /// Moves queued work into the session, and wakes those who wait for room.
  void serve_queue();
  /// Whether all that this side will send before its finish has entered the session.
  [[nodiscard]] bool is_drained() const {
    return !delivery_.owes_notifications() && !endpoint_->queue().is_held() &&
           backlog_.is_drained();
  }

  /// Has overdue operations looked for by then.
  void expect_deadline(time_point deadline);
  /// Fails overdue operations. If one of them forbids a gap, fails none and says why.
  [[nodiscard]] error expire_operations();

  // Receiving.
  /// Holds or resumes delivery, as the host and the receive budget now say.
  void update_delivery();
  /// For what has happened outside the link's activity, such as the host_gate's opening: delivers
  /// and sends what that allows.
  void resume();
  /// Stops the transfers whose memory the host has asked back.
  void take_back();

  // Links.
  /// A new session has its slot.
  void note_peer(const handshake::hello& peer);
  /// The peer has said that its runtime is leaving.
  void note_peer_draining();
  /// Only where that is certain.
  [[nodiscard]] bool is_peer_gone() const noexcept;
  void note_link(const link_facts& added);
  void note_link_lost(const error& why, bool it_worked);
  void drop_link(const error& why) const;
  /// As endpoint_reporter::measure.
  bool measure() {
    return reporter_.measure(session_ ? &*session_ : nullptr, backlog_.weight_bytes());
  }

  // Ending, in session_ending.cpp. The session has no link.
  /// A dialled endpoint goes on with a new session. Any other, or one that is closing, ends.
  void reset(const error& cause);
  void end(const error& cause);
  /// The endpoint becomes another name for `survivor`, which the peer's request made. False, with
  /// nothing changed, if that is closing.
  [[nodiscard]] bool merge_into(endpoint_state& survivor);

  // For the actor's connector, over all of its lives.
  nic_holdings nics;
  std::optional<dial_order::place> place_in_line; ///< Until a connect on a channel has its number.
  std::uint64_t attempts = 0;
  bool approved = false; ///< The host has dialled the peer, or has let it in.

private:
  void begin_session();
  /// Gives the number of unconfirmed messages.
  [[nodiscard]] std::uint64_t abort_session(std::uint64_t key, const error& cause,
                                            const error& gate);
  void release_resources();
  void fail_with_current_exception() noexcept;

  endpoint_state* endpoint_;
  actor_parts life_;
  session_record record_;
  delivery delivery_;
  send_backlog backlog_;
  responder responder_;
  mapped_gets direct_gets_{*this};
  endpoint_reporter reporter_;
  std::optional<session> session_;
};

} // namespace weft::detail
