#include "transport/protocol/accept_handshake.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "base/failure.hpp"

namespace weft::detail {

namespace {

constexpr std::size_t max_reason_bytes = 1024;

} // namespace

std::optional<handshake::refusal> accept_handshake::check(const session_identity& identity,
                                                          const handshake::hello& peer,
                                                          const handshake::request& request,
                                                          bool own_dial_wins) {
  const auto& slot = identity.slot;
  if (!slot || slot->peer.incarnation != peer.incarnation || slot->peer.name != peer.name ||
      slot->connection != request.connection) {
    // It was meant for a session that ended while it was on its way here.
    return handshake::refusal{handshake::reason::unknown_session, 0};
  }
  if (!identity.admits(request.session_secret)) {
    return handshake::refusal{handshake::reason::unproven, 0};
  }
  if (request.epoch <= identity.epoch) {
    return handshake::refusal{handshake::reason::stale_epoch, identity.epoch};
  }
  if (own_dial_wins) {
    return handshake::refusal{handshake::reason::crossed, 0};
  }
  return std::nullopt;
}

accept_handshake::accept_handshake(session_identity& identity, const handshake::request& request,
                                   terms given) noexcept
    : identity_{&identity}, terms_{std::move(given)}, resuming_{request.resuming} {
  identity.epoch = request.epoch;
  identity.peer_secret = request.session_secret;
}

handshake::welcome accept_handshake::welcome(std::uint32_t transports) const {
  return {identity_->slot->local, transports, identity_->own_secret};
}

accept_handshake::step accept_handshake::handle(const handshake::message& message) {
  if (const auto* proposal = std::get_if<handshake::proposal>(&message);
      proposal != nullptr && stage_ != stage::opening && ++proposals_ <= max_proposals) {
    if (proposal->kind == terms_.excluded) {
      return decline{reply(fail(errc::transport_unavailable, "its last link of that kind failed: " +
                                                                 terms_.excluded_for.message()))};
    }
    stage_ = stage::opening;
    return open_link{proposal->kind, proposal->details};
  }
  if (const auto* chosen = std::get_if<handshake::commit>(&message);
      chosen != nullptr && stage_ == stage::accepted) {
    return commit{chosen->details};
  }
  if (const auto* refusal = std::get_if<handshake::refusal>(&message)) {
    // The dialler will not be back. If it was the only reason for this endpoint, that ends.
    const bool unused = !resuming_ && !identity_->established && terms_.only_accepts;
    return handshake_failure{
        refusal->why == handshake::reason::no_transport
            ? error{errc::transport_unavailable, "no transport works with the peer"}
            : error{errc::peer_closed},
        unused ? handshake_failure::action::close : handshake_failure::action::retry};
  }
  return message_out_of_turn();
}

handshake::proposal_reply accept_handshake::reply(const result<std::string>& opened) {
  stage_ = opened ? stage::accepted : stage::awaiting_proposal;
  if (opened) {
    return {true, false, *opened};
  }
  return {false, opened.error().code() == errc::unreachable,
          opened.error().message().substr(0, max_reason_bytes)};
}

} // namespace weft::detail
