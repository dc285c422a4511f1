#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "actors/messages.hpp"
#include "transport/control_channel.hpp"

namespace weft::detail {

class endpoint_state;

/// A link that both sides have committed to.
struct agreement {
  transport kind = transport::none;
  std::uint64_t epoch = 0;
  attempt_id attempt{};
  lent_setup lent{};
  mapping log_memory{};
  std::unique_ptr<stream> connection{};
  /// A preferred transport, or a rail, failed for a reason that may pass.
  bool better_later = false;
  std::size_t rails = 0;
  std::shared_ptr<tls_session> sealing{}; ///< Set if it is to be encrypted.
  bool rdma_failed = false;               ///< Both sides have RDMA, and it was tried in vain.
  bool probes_first = false;              ///< True at one end of the link.
};

/// Why an attempt gave no link, and what follows from that.
struct setback {
  enum class action : std::uint8_t {
    retry,
    settle, ///< There is no better link to be had.
    reset,  ///< The session is gone at the peer.
    close,  ///< Dialling again is of no use.
    merge,  ///< The peer has opened this session already, as `heir`.
  };

  error why{};
  action next = action::retry;
  std::shared_ptr<endpoint_state> heir{};
};

struct attempt_context {
  endpoint_state& state;
  actor_ref<endpoint_interface> self;
  waker& watcher;  ///< Leads to on_ready().
  timer& deadline; ///< Leads to on_deadline().
};

/// One handshake, from either side. Until it ends in an agreement it has not touched the session or
/// its link, and destroying it undoes all that it set up. It never acts on its own outcome: its
/// owner looks after each call.
class attempt : public interface {
public:
  using ending = std::variant<std::monostate, agreement, setback>;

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

  void give_up(error why, setback::action next = setback::action::retry);

protected:
  explicit attempt(attempt_context context);

  virtual void handle(handshake::message& message) = 0;

  /// The NIC has answered order_link(). On success the set-up is in lent_.
  virtual void handle_opened(const result<>& opened) = 0;

  /// After await_setup(): it is ready, or has failed.
  virtual void handle_setup(const result<>& ready) = 0;

  /// After await_setup(): it has rails that are ready, and others that are not yet.
  virtual void handle_partly_ready() {}

  [[nodiscard]] bool over() const noexcept { return outcome_.index() != 0; }
  [[nodiscard]] endpoint_state& state() const noexcept { return context_.state; }

  void watch_channel();
  /// A link is encrypted if either side wants it so.
  void note_wishes(const handshake::hello& peer);
  void allow(duration time);

  /// Gives up and says false if it cannot.
  bool send(const handshake::message& message);

  /// Asks the NIC actor for a half of a link, dropping any that it has.
  void order_link(transport kind, role side);
  void await_setup();
  void drop_setup();

  /// Commits the set-up to the dialler's choice, and if `announce`, tells the peer to.
  void agree(const std::string& choice, bool announce, bool better_later);

  attempt_context context_;
  std::uint64_t epoch_ = 0;
  transport kind_ = transport::none;
  std::optional<control_channel> channel_;
  io_watch channel_watch_;
  lent_setup lent_;
  ending outcome_;

private:
  void advance_setup();
  [[nodiscard]] bool is_sealed() const noexcept;

  attempt_id id_;
  io_watch setup_watch_;
  std::size_t orders_open_ = 0;
  std::uint32_t encrypted_ = 0;
  bool rdma_tried_ = false;
  bool striped_ = false;
  bool awaiting_setup_ = false;
};

} // namespace weft::detail
