#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "transport/protocol/session_identity.hpp"

namespace weft::detail {

/// The acceptor's side of one handshake, from the peer's request to its commit. It does no I/O and
/// reads no clock: each call gives the next step for its owner to take.
class accept_handshake {
public:
  struct terms {
    /// Declined for now, since its last link failed with `excluded_for`.
    transport excluded = transport::none;
    error excluded_for{};
    bool only_accepts = true; ///< This side never dials for the session.
  };

  /// Ask the NIC for this side's half, join the peer's, and send what reply() gives.
  struct open_link {
    transport kind;
    std::string description;
  };
  /// Drop this side's half, and send this.
  struct decline {
    handshake::proposal_reply reply;
  };
  /// The half that was last opened is the link.
  struct commit {
    std::string choice;
  };

  using step = std::variant<open_link, decline, commit, handshake_failure>;

  /// Why `request` gets no link for this session. `own_dial_wins` if it has crossed with one.
  [[nodiscard]] static std::optional<handshake::refusal> check(const session_identity& identity,
                                                               const handshake::hello& peer,
                                                               const handshake::request& request,
                                                               bool own_dial_wins);

  /// `request` has passed check().
  accept_handshake(session_identity& identity, const handshake::request& request,
                   terms given) noexcept;

  /// The first message to send. `transports` has a bit for each that this side can use.
  [[nodiscard]] handshake::welcome welcome(std::uint32_t transports) const;

  [[nodiscard]] step handle(const handshake::message& message);

  /// `opened` is the description of this side's half, or why there is none.
  [[nodiscard]] handshake::proposal_reply reply(const result<std::string>& opened);

  /// This side's half has failed since. The dialler sees that too, and proposes the next.
  void handle_link_failure() noexcept { stage_ = stage::awaiting_proposal; }

private:
  enum class stage : std::uint8_t { awaiting_proposal, opening, accepted };

  session_identity* identity_;
  terms terms_;
  bool resuming_;
  stage stage_ = stage::awaiting_proposal;
  std::size_t proposals_ = 0;
};

} // namespace weft::detail
