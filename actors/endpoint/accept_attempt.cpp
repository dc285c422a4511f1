#include "actors/endpoint/accept_attempt.hpp"

#include "transport/protocol/accept_handshake.hpp"

#include <memory>
#include <string>
#include <utility>
#include <variant>

namespace weft::detail {

class accept_attempt final : public attempt {
public:
  accept_attempt(attempt_context context, incoming_connection incoming, transport excluded)
      : attempt{std::move(context)},
        handshake_{state().record(),
                   incoming.request,
                   {excluded, state().record().link_error, !endpoint().target()}} {
    note_encryption(incoming.peer);
    channel_.emplace(std::move(incoming.channel));
    watch_channel();
    send(handshake_.welcome(endpoint().domain().ports().usable()));
  }

private:
  void handle(handshake::message& message) override {
    std::visit([this](const auto& step) { take(step); }, handshake_.handle(message));
  }

  void take(const accept_handshake::open_link& step) {
    allow(timeouts().handshake);
    peer_description_ = step.description;
    request_link(step.kind, role::acceptor);
  }

  void take(const accept_handshake::decline& step) {
    allow(timeouts().handshake);
    drop_setup();
    send(step.reply);
  }

  void take(const accept_handshake::commit& step) { agree(step.choice, false, false); }
  void take(const handshake_failure& failure) { give_up(failure); }

  void handle_opened(const result<>& opened) override {
    owes_reply_ = true;
    const auto joined = opened.and_then([&] { return lent_.setup->join(peer_description_); });
    if (!joined) {
      return handle_setup(joined);
    }
    handle_progress();
    if (!over()) {
      await_setup();
    }
  }

  void handle_progress() override {
    if (owes_reply_ && !lent_.setup->is_joining()) {
      owes_reply_ = false;
      send(handshake_.reply(lent_.setup->describe()));
    }
  }

  void handle_setup(const result<>& ready) override {
    if (ready) {
      return handle_progress();
    }
    drop_setup();
    if (std::exchange(owes_reply_, false)) {
      send(handshake_.reply(failure{ready.error()}));
    } else {
      handshake_.handle_link_failure();
    }
  }

  accept_handshake handshake_;
  std::string peer_description_;
  bool owes_reply_ = false;
};

std::unique_ptr<attempt> make_accept_attempt(attempt_context context, incoming_connection incoming,
                                             transport excluded) {
  return std::make_unique<accept_attempt>(std::move(context), std::move(incoming), excluded);
}

} // namespace weft::detail
