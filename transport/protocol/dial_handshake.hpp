#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "transport/protocol/shared_connection_table.hpp"

namespace weft::detail {

/// The dialler's side of one handshake, from the peer's hello to the link that both can use. It
/// does no I/O and reads no clock: each call gives the next step for its owner to take.
class dial_handshake {
public:
  struct terms {
    handshake::hello own;
    std::string address; ///< For errors.
    std::string channel;
    std::string peer_name;             ///< If not empty, no other will do.
    std::vector<transport> candidates; ///< To propose, best first.
    bool upgrade = false;              ///< The session has a link, and these are the better ones.
    std::weak_ptr<void> owner;         ///< For a new entry in the connection table.
    std::function<secret()> new_secret;
  };

  /// Send it. If that fails, call undo_request().
  struct send_request {
    handshake::request request;
    bool is_new_session;
  };
  /// Ask the NIC for this side's half, and then call propose() or handle_link_failure().
  struct open_link {
    transport kind;
  };
  /// Join the peer's half and wait until the link is ready, or call handle_link_failure().
  struct probe_link {
    std::string description;
  };
  /// The peer has opened this session already, as this owner's.
  struct join_session {
    std::shared_ptr<void> owner;
  };
  /// The session has had a link, and to another process than this one.
  struct wrong_process {};

  using step = std::variant<send_request, open_link, probe_link, join_session, wrong_process,
                            handshake_failure>;

  dial_handshake(session_identity& identity, shared_connection_table& table, terms given) noexcept
      : identity_{&identity}, table_{&table}, terms_{std::move(given)} {}

  [[nodiscard]] step handle(const handshake::message& message);
  [[nodiscard]] step handle_link_failure(const error& why);
  /// The same, but the transport is worth proposing again, which it is a few times.
  [[nodiscard]] step handle_wrong_port(const error& why);
  [[nodiscard]] handshake::proposal propose(std::string description);

  /// True if the new session's place in the table could be given back.
  [[nodiscard]] bool undo_request();

  /// Whether it may have crossed with the peer's own request.
  [[nodiscard]] bool has_requested() const noexcept { return stage_ >= stage::requested; }
  [[nodiscard]] bool was_welcomed() const noexcept { return stage_ > stage::requested; }

  /// Whether a better candidate has failed for a reason that may pass.
  [[nodiscard]] bool may_do_better() const noexcept { return may_do_better_; }
  [[nodiscard]] const handshake::hello& peer() const noexcept { return peer_; }

private:
  enum class stage : std::uint8_t { greeting, requested, opening, proposed, probing };

  [[nodiscard]] step handle_hello(const handshake::hello& peer);
  [[nodiscard]] step handle_refusal(const handshake::refusal& refusal);
  [[nodiscard]] step handle_welcome(const handshake::welcome& welcome);
  [[nodiscard]] step handle_reply(const handshake::proposal_reply& reply);
  [[nodiscard]] step next_candidate();
  [[nodiscard]] handshake_failure run_out() const;
  [[nodiscard]] bool peer_allows(transport kind) const noexcept;
  [[nodiscard]] handshake_failure::action close_if_new() const noexcept;
  void start_over(std::optional<connection_id> peer_next);

  session_identity* identity_;
  shared_connection_table* table_;
  terms terms_;
  stage stage_ = stage::greeting;
  handshake::hello peer_;
  connection_slot slot_;
  std::uint64_t epoch_ = 0;
  std::uint32_t peer_transports_ = 0;
  std::size_t tried_ = 0;
  std::size_t wrong_ports_ = 0;
  std::string reasons_;
  bool hit_a_limit_ = false; ///< A candidate failed at one of the process's limits.
  bool may_do_better_ = false;
};

} // namespace weft::detail
