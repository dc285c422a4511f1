#include "actors/endpoint/accept_attempt.hpp"

#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_proposals = 8;
constexpr std::size_t max_reason_bytes = 1024;

class accept_attempt final : public attempt {
public:
  accept_attempt(attempt_context context, incoming_connection incoming, transport shunned)
      : attempt{std::move(context)}, resuming_{incoming.wish.resuming}, shunned_{shunned} {
    auto& record = state().record();
    epoch_ = record.epoch = incoming.wish.epoch;
    record.peer_secret = incoming.wish.proof;
    note_wishes(incoming.peer);
    channel_.emplace(std::move(incoming.channel));
    watch_channel();
    send(handshake::welcome{record.place.value_or(binding{}).local, state().home().ports().usable(),
                            record.own_secret});
  }

private:
  void handle(handshake::message& message) override {
    auto* proposal = std::get_if<handshake::proposal>(&message);
    if (proposal != nullptr && !opening_ && ++proposals_ <= max_proposals) {
      handle_proposal(*proposal);
    } else if (const auto* commit = std::get_if<handshake::commit>(&message);
               commit != nullptr && lent_.setup && !opening_) {
      agree(commit->details, false, false);
    } else if (const auto* refusal = std::get_if<handshake::refusal>(&message)) {
      // The dialler will not be back. If it was the only reason for this endpoint, that ends.
      const bool unused = !resuming_ && !state().record().established && !state().target();
      give_up(refusal->why == handshake::reason::no_transport
                  ? error{errc::transport_unavailable, "no transport works with the peer"}
                  : error{errc::peer_closed},
              unused ? setback::action::close : setback::action::retry);
    } else {
      give_up({errc::protocol_error, "the peer sent a handshake message out of turn"});
    }
  }

  void handle_proposal(handshake::proposal& proposal) {
    allow(state().node().options.handshake_timeout);
    if (proposal.kind == shunned_) {
      decline({errc::transport_unavailable,
               "its last link of that kind failed: " + state().record().link_error.message()});
      return;
    }
    details_ = std::move(proposal.details);
    opening_ = true;
    order_link(proposal.kind, role::acceptor);
  }

  void handle_opened(const result<>& opened) override {
    opening_ = false;
    if (const auto joined = opened.and_then([&] { return lent_.setup->join(details_); }); !joined) {
      decline(joined.error());
    } else if (send(handshake::answer{true, false, lent_.setup->describe()})) {
      await_setup();
    }
  }

  void handle_setup(const result<>& ready) override {
    if (!ready) {
      drop_setup(); // The dialler sees that too, and proposes the next.
    }
  }

  void decline(const error& why) {
    drop_setup();
    send(handshake::answer{false, why.code() == errc::unreachable,
                           why.message().substr(0, max_reason_bytes)});
  }

  bool resuming_;
  transport shunned_;
  bool opening_ = false;
  std::size_t proposals_ = 0;
  std::string details_;
};

} // namespace

std::unique_ptr<attempt> make_accept_attempt(attempt_context context, incoming_connection incoming,
                                             transport shunned) {
  return std::make_unique<accept_attempt>(std::move(context), std::move(incoming), shunned);
}

} // namespace weft::detail
