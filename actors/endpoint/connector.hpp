#pragma once

#include <memory>

#include "actors/endpoint/dial_attempt.hpp"
#include "runtime/admission/dial_window.hpp"
#include "transport/protocol/backoff.hpp"

namespace weft::detail {

/// Gets an endpoint its links. It decides when to dial, which of two crossing dials goes on, and
/// when to try for a better transport. It runs one attempt at a time.
///
/// A dial has three steps: it waits for the name's addresses, then for a place in its shard's
/// dial_window, and then makes its attempt. A look-up outlives the dial that asked for it, and a
/// session goes on dialling the addresses that it knows while one is slow or fails.
class connector final : waker {
public:
  /// Called last of all, with the attempt gone, so they may call back.
  class client : public interface {
  public:
    virtual void on_link(negotiated_link agreed) = 0;

    /// The peer has opened this session already, and `survivor` is its endpoint.
    virtual void on_session_joined(endpoint_state& survivor) = 0;

    /// The session has no link, and a try for one has failed.
    virtual void on_still_unlinked() = 0;

    /// Only for a failure that ends the session: `reset` or `close`.
    virtual void on_session_lost(const handshake_failure& failure) = 0;
  };

  connector(session_state& state, actor_ref<endpoint_interface> self, client& owner);

  /// Dials, after the back-off, unless the session has a link, or no address, or one is under way.
  void seek_link();

  /// A port has come up, here or at the peer, so a better link may be had.
  void try_for_better();

  /// Until when the session is to be kept past its time-out, because it is only waiting for its
  /// turn in a crowd that is moving. Otherwise a time in the past.
  [[nodiscard]] time_point spared_until() const;

  /// The session is over. If it has `worked`, the next one is dialled for at once.
  void abandon(bool worked);

  void handle(incoming_connection incoming);
  void handle(address_resolved& message);
  void handle(link_opened& message);
  void handle(link_revoked& message);
  void handle(const link_failed& lost);

private:
  void on_ready() override;
  void wake_by(time_point deadline) override { alarm_.set(std::min(alarm_.at(), deadline)); }
  [[nodiscard]] time_point now() const noexcept override { return self_->loop().now(); }

  /// Runs `step` on the attempt, if there is one, and acts on its outcome.
  template <class Step>
  void drive(const Step& step);

  [[nodiscard]] attempt_context context();
  [[nodiscard]] std::optional<handshake::refusal> objection(const incoming_connection& incoming);
  [[nodiscard]] transport excluded() const noexcept;
  [[nodiscard]] bool is_current(attempt_id id) const noexcept;

  void plan_dial();
  void look_up(const dial_target& target);
  [[nodiscard]] bool can_do_without_look_up(const dial_target& target) const;
  void enter_window();
  void begin_dial();
  /// Ends a dial at whichever step it is, or the attempt that the peer began.
  void cancel_attempt();

  void succeed(negotiated_link agreed);
  void retry(const handshake_failure& failure);
  void schedule_upgrade();

  session_state* state_;
  endpoint_state* endpoint_;
  actor_ref<endpoint_interface> self_;
  client* owner_;
  timer deadline_;
  timer alarm_;        ///< For the set-up of a link.
  timer next_dial_;    ///< A redial while there is no link, and otherwise a try for a better one.
  timer look_up_wait_; ///< Ends a dial's wait for a look-up that it can do without.
  timer admitted_;
  std::optional<dial_plan> plan_; ///< Of a dial that has yet to make its attempt.
  std::optional<dial_window::place> place_;
  time_point dialled_at_;
  std::optional<time_point> looking_up_since_;
  bool look_up_stalled_ = false;
  std::unique_ptr<attempt> attempt_;
  backoff redial_delay_;
  backoff upgrade_delay_;
  transport current_ = transport::none;
  transport excluded_ = transport::none;
  time_point excluded_until_;
  std::size_t failed_dials_ = 0; ///< In a row.
  std::size_t refusals_ = 0;     ///< In a row.
  std::size_t rails_ = 0;        ///< Of the present link; 0 if it is not of a striped transport.
  bool port_gained_ = false;     ///< Since the last dial began.
  bool upgrading_ = false;       ///< The attempt is this side's, for a better link.
  bool upgrade_wanted_ = false;  ///< A better transport may yet work.
};

} // namespace weft::detail
