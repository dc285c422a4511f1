#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "actors/core/messages.hpp"
#include "runtime/session/session_state.hpp"
#include "transport/control_channel.hpp"
#include "transport/protocol/dial_handshake.hpp"

namespace weft::detail {

struct attempt_context {
  session_state& state;
  actor_ref<endpoint_interface> self;
  waker& watcher;  ///< Leads to on_ready().
  timer& deadline; ///< Leads to on_deadline().
};

/// The I/O of one handshake, from either side: dial_handshake or accept_handshake decides what to
/// say. Until it ends in a negotiated_link it has not touched the session or its link, and
/// destroying it undoes all that it set up. It never acts on its own outcome: its owner looks after
/// each call.
class attempt : public interface {
public:
  using ending = std::variant<std::monostate, negotiated_link, handshake_failure,
                              dial_handshake::join_session>;

  ~attempt() override;

  [[nodiscard]] attempt_id id() const noexcept { return id_; }
  [[nodiscard]] ending& outcome() noexcept { return outcome_; }

  virtual void on_ready();
  virtual void on_deadline();
  void on_opened(result<lent_setup>& opened);

  /// Whether it has asked the peer for the session, and so may cross with the peer's request.
  [[nodiscard]] virtual bool has_requested() const noexcept { return false; }

  /// Whether the peer has welcomed it, and so has done the costly part.
  [[nodiscard]] virtual bool was_welcomed() const noexcept { return false; }

  /// The session is being given up.
  virtual void say_goodbye() {}

  void give_up(handshake_failure failure);

protected:
  explicit attempt(attempt_context context);

  virtual void handle(handshake::message& message) = 0;

  /// The NIC has answered request_link(). On success the set-up is in lent_.
  virtual void handle_opened(const result<>& opened) = 0;

  /// After await_setup(): it is ready, or has failed.
  virtual void handle_setup(const result<>& ready) = 0;

  /// After await_setup(): it is not ready yet, though some of its rails may be.
  virtual void handle_progress() {}

  [[nodiscard]] bool over() const noexcept { return outcome_.index() != 0; }
  [[nodiscard]] session_state& state() const noexcept { return context_.state; }
  [[nodiscard]] endpoint_state& endpoint() const noexcept { return context_.state.endpoint(); }
  [[nodiscard]] timeout_values timeouts() const noexcept { return endpoint().timeouts.get(); }

  void watch_channel();
  /// A link is encrypted if either side wants it so.
  void note_encryption(const handshake::hello& peer);
  void allow(duration time);

  /// Gives up and says false if it cannot.
  bool send(const handshake::message& message);

  /// Asks the NIC actor for a half of a link, dropping any that it has.
  void request_link(transport kind, role side);
  void await_setup();
  void drop_setup();

  /// Commits the set-up to the dialler's choice, and if `announce`, tells the peer to.
  void agree(const std::string& choice, bool announce, bool better_later);

  attempt_context context_;
  transport kind_ = transport::none;
  std::optional<control_channel> channel_;
  io_watch channel_watch_;
  lent_setup lent_;
  ending outcome_;

private:
  void advance_setup();
  [[nodiscard]] bool is_encrypted() const noexcept;

  attempt_id id_;
  io_watch setup_watch_;
  std::size_t requests_open_ = 0;
  std::size_t log_capacity_ = 0; ///< What the link was asked to have room for.
  std::uint32_t encrypted_ = 0;
  bool rdma_tried_ = false;
  bool striped_ = false;
  bool awaiting_setup_ = false;
};

} // namespace weft::detail
