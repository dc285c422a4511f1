#include "transport/protocol/dial_handshake.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace weft::detail {

dial_handshake::step dial_handshake::handle(const handshake::message& message) {
  const auto* hello = std::get_if<handshake::hello>(&message);
  const auto* welcome = std::get_if<handshake::welcome>(&message);
  const auto* refusal = std::get_if<handshake::refusal>(&message);
  const auto* reply = std::get_if<handshake::proposal_reply>(&message);
  if (stage_ == stage::greeting && hello != nullptr) {
    return handle_hello(*hello);
  }
  if (stage_ == stage::greeting && refusal != nullptr &&
      refusal->why == handshake::reason::unproven) {
    return handshake_failure{handshake::lack_of_credentials()};
  }
  if (stage_ == stage::requested && welcome != nullptr) {
    return handle_welcome(*welcome);
  }
  if (stage_ == stage::requested && refusal != nullptr) {
    return handle_refusal(*refusal);
  }
  if (stage_ == stage::proposed && reply != nullptr) {
    return handle_reply(*reply);
  }
  return message_out_of_turn();
}

/// What is final for a new session is only a pause for one that has had a link.
handshake_failure::action dial_handshake::close_if_new() const noexcept {
  return identity_->established ? handshake_failure::action::retry
                                : handshake_failure::action::close;
}

dial_handshake::step dial_handshake::handle_hello(const handshake::hello& peer) {
  if (const auto match = check_compatible(terms_.own, peer); !match) {
    return handshake_failure{match.error(), close_if_new()};
  }
  if (!terms_.peer_name.empty() && terms_.peer_name != peer.name) {
    return handshake_failure{{errc::authentication_failed,
                              fmt::format("authentication failed: the peer is '{}', not '{}'",
                                          escaped(peer.name), escaped(terms_.peer_name))}};
  }
  auto& slot = identity_->slot;
  if (slot && (slot->peer.incarnation != peer.incarnation || slot->peer.name != peer.name)) {
    if (identity_->established) {
      return wrong_process{};
    }
    start_over({});
  }
  peer_ = peer;
  const bool is_new_session = !slot;
  if (is_new_session) {
    auto found = table_->bind(peer, terms_.channel, terms_.owner);
    if (found.existing) {
      return join_session{std::move(found.existing)};
    }
    slot = std::move(found.slot);
    identity_->protocol = negotiate(terms_.own, peer);
  }
  slot_ = *slot;
  epoch_ = identity_->proposed_epoch = std::max(identity_->epoch, identity_->proposed_epoch) + 1;
  stage_ = stage::requested;
  return send_request{{slot_.connection, slot_.local, epoch_, identity_->established,
                       terms_.channel, identity_->own_secret},
                      is_new_session};
}

bool dial_handshake::undo_request() {
  const bool undone = table_->rollback(slot_);
  if (undone) {
    identity_->slot.reset();
  }
  return undone;
}

/// For a session that never had a link: nothing has been sent, so nobody can notice.
void dial_handshake::start_over(std::optional<connection_id> peer_next) {
  if (const auto slot = std::exchange(identity_->slot, std::nullopt)) {
    table_->close(*slot, peer_next);
  }
  identity_->epoch = 0;
  identity_->peer_secret.reset();
  identity_->own_secret = terms_.new_secret();
}

dial_handshake::step dial_handshake::handle_refusal(const handshake::refusal& refusal) {
  switch (refusal.why) {
    case handshake::reason::unknown_session:
      if (identity_->established) {
        return handshake_failure{{errc::session_reset, "the peer has ended the session"},
                                 handshake_failure::action::reset};
      }
      start_over(connection_id{refusal.hint});
      break;
    case handshake::reason::stale_epoch:
      identity_->proposed_epoch = std::max(identity_->proposed_epoch, refusal.hint);
      break;
    case handshake::reason::by_host:
      return handshake_failure{{errc::refused, "the peer's host refused the connection"},
                               close_if_new()};
    case handshake::reason::unproven:
      return handshake_failure{
          {errc::authentication_failed,
           "authentication failed: the peer has another secret for this session"}};
    case handshake::reason::full:
      return handshake_failure{
          {errc::limit_reached, fmt::format("the peer has its max_endpoints of {}", refusal.hint)}};
    case handshake::reason::leaving: return handshake_failure{error{errc::peer_shutdown}};
    default: break;
  }
  return handshake_failure{
      {errc::link_lost, "the peer turned this dial down, and may take the next"}};
}

dial_handshake::step dial_handshake::handle_welcome(const handshake::welcome& welcome) {
  if (!table_->confirm(slot_, welcome.endpoint)) {
    const auto why =
        error{errc::session_reset, "the peer has another endpoint in this session's place"};
    if (identity_->established) {
      return handshake_failure{why, handshake_failure::action::reset};
    }
    // A request that was meant for an earlier process at this address has made the place.
    start_over({});
    return handshake_failure{.why = why, .tell_peer = handshake::reason::leaving};
  }
  if (!identity_->admits(welcome.session_secret)) {
    return handshake_failure{{errc::authentication_failed,
                              "authentication failed: the peer lacks this session's secret"}};
  }
  identity_->peer_secret = welcome.session_secret;
  identity_->epoch = epoch_;
  peer_transports_ = welcome.transports;
  return next_candidate();
}

bool dial_handshake::peer_allows(transport kind) const noexcept {
  return (peer_transports_ & handshake::bit_of(kind)) != 0;
}

dial_handshake::step dial_handshake::next_candidate() {
  if (tried_ == terms_.candidates.size()) {
    return run_out();
  }
  const auto kind = terms_.candidates[tried_++];
  if (!peer_allows(kind)) {
    return handle_link_failure({errc::unreachable, "the peer does not allow it, or cannot use it"});
  }
  stage_ = stage::opening;
  return open_link{kind};
}

dial_handshake::step dial_handshake::handle_link_failure(const error& why) {
  hit_a_limit_ = hit_a_limit_ || is_exhaustion(why);
  may_do_better_ = may_do_better_ || why.code() != errc::unreachable;
  reasons_ += fmt::format("; {}: {}", to_string(terms_.candidates[tried_ - 1]), why.message());
  return next_candidate();
}

dial_handshake::step dial_handshake::handle_wrong_port(const error& why) {
  if (++wrong_ports_ + terms_.candidates.size() > max_proposals) {
    return handle_link_failure(why);
  }
  --tried_;
  return next_candidate();
}

handshake::proposal dial_handshake::propose(std::string description) {
  stage_ = stage::proposed;
  return {terms_.candidates[tried_ - 1], std::move(description)};
}

dial_handshake::step dial_handshake::handle_reply(const handshake::proposal_reply& reply) {
  if (!reply.accepted) {
    return handle_link_failure({reply.lasting ? errc::unreachable : errc::transport_unavailable,
                                "the peer says that " + escaped(reply.details)});
  }
  stage_ = stage::probing;
  return probe_link{reply.details};
}

handshake_failure dial_handshake::run_out() const {
  using action = handshake_failure::action;
  const bool tcp_was_tried =
      std::ranges::count(terms_.candidates, transport::tcp) != 0 && peer_allows(transport::tcp);
  const auto next = may_do_better_   ? action::retry
                    : terms_.upgrade ? action::settle
                                     : close_if_new();
  return {{errc::transport_unavailable,
           fmt::format(
               "no transport works with {}{}{}", terms_.address, reasons_,
               tcp_was_tried || hit_a_limit_ ? "" : "; allow one that both can use, such as tcp"),
           hit_a_limit_ ? errc::limit_reached : errc::none},
          next,
          next == action::close ? std::optional{handshake::reason::no_transport} : std::nullopt};
}

} // namespace weft::detail
