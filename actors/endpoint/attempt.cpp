#include "actors/endpoint/attempt.hpp"

namespace weft::detail {

attempt::attempt(attempt_context context) : context_{std::move(context)}, id_{++state().attempts} {
  allow(timeouts().handshake);
}

attempt::~attempt() {
  context_.deadline.cancel();
  drop_setup();
}

void attempt::note_encryption(const handshake::hello& peer) {
  encrypted_ = peer.encrypted | endpoint().domain().hello().encrypted;
}

bool attempt::is_encrypted() const noexcept {
  return channel_->security() && kind_ != transport::shm &&
         (encrypted_ & handshake::bit_of(kind_)) != 0;
}

void attempt::allow(duration time) {
  context_.deadline.set(after(endpoint().loop().now(), time));
}

void attempt::give_up(handshake_failure failure) {
  if (over()) {
    return;
  }
  if (failure.tell_peer) {
    channel_->refuse(*failure.tell_peer);
  }
  outcome_ = std::move(failure);
}

void attempt::on_deadline() {
  give_up({{errc::timed_out, "the handshake did not finish in time"}});
}

void attempt::watch_channel() {
  channel_watch_ = {endpoint().loop().events(), channel_->connection().handle(), context_.watcher};
}

bool attempt::send(const handshake::message& message) {
  if (const auto sent = channel_->send(message); !sent) {
    give_up({is_exhaustion(sent.error()) ? sent.error() : because(errc::link_lost, sent.error())});
  }
  return !over();
}

void attempt::on_ready() {
  if (awaiting_setup_) {
    advance_setup();
  }
  if (over() || !channel_) {
    return;
  }
  // One message a call, so that a peer cannot keep the shard here.
  auto received = channel_->receive();
  if (!received) {
    give_up({received.error()});
  } else if (auto& message = *received) {
    handle(*message);
  }
}

void attempt::request_link(transport kind, role side) {
  drop_setup();
  kind_ = kind;
  const auto local = channel_->connection().local();
  const auto found = state().nics.find(endpoint().domain(), endpoint().shard().index, kind, local);
  if (!found) {
    handle_opened(failure{found.error()});
    return;
  }
  rdma_tried_ = rdma_tried_ || kind == transport::verbs || kind == transport::ud;
  log_capacity_ = state().protocol().out().log().capacity();
  const auto request = link_request{side, local, log_capacity_,
                                    endpoint().node().environment->new_secret(), is_encrypted()};
  requests_open_ = found->size();
  striped_ = found->front()->source->is_striped();
  const auto respond = [self = context_.self, id = id_](result<lent_setup> opened) {
    self->send(link_opened{id, std::make_shared<result<lent_setup>>(std::move(opened))});
  };
  const auto on_revoked = [self = context_.self, id = id_] { self->send(link_revoked{id}); };
  for (auto* nic : *found) {
    nic->actor.send(open_link{request, respond, on_revoked});
  }
}

void attempt::on_opened(result<lent_setup>& opened) {
  if (opened && lent_.setup) {
    lent_.setup->add_rail(std::move(opened->setup));
  } else if (opened) {
    // Rails hold their own loans, so that the NIC of one that is left out cannot revoke the link.
    lent_ = {std::move(opened->setup), striped_ ? nullptr : std::move(opened->loan)};
  }
  if (--requests_open_ == 0) {
    handle_opened(lent_.setup ? result<>{} : failure{opened.error()});
  }
}

void attempt::await_setup() {
  awaiting_setup_ = true;
  lent_.setup->attend(context_.watcher);
  if (const auto handle = lent_.setup->handle()) {
    setup_watch_ = {endpoint().loop().events(), *handle, context_.watcher};
  }
  advance_setup();
}

void attempt::advance_setup() {
  const auto ready = lent_.setup->advance();
  if (ready && !*ready) {
    return handle_progress();
  }
  awaiting_setup_ = false;
  setup_watch_ = {};
  handle_setup(ready.map([](bool /*always*/) {}));
}

void attempt::drop_setup() {
  if (lent_.setup) {
    endpoint().node().metrics->count_rollback(rollback_step::link);
  }
  awaiting_setup_ = false;
  setup_watch_ = {};
  lent_ = {};
}

void attempt::agree(const std::string& choice, bool announce, bool better_later) {
  const auto rails = lent_.setup->rails();
  auto memory = lent_.setup->commit(choice);
  if (!memory) {
    give_up({memory.error()});
  } else if (*memory && log_capacity_ < state().protocol().out().log().capacity()) {
    give_up({{errc::link_lost, "the window grew while a better link was being set up"}});
  } else if (!announce || send(handshake::commit{choice})) {
    channel_watch_ = {};
    setup_watch_ = {};
    outcome_ = negotiated_link{.facts = {kind_, state().record().epoch, rails, is_encrypted(),
                                         rdma_tried_ && kind_ == transport::tcp},
                               .attempt = id_,
                               .lent = std::move(lent_),
                               .log_memory = std::move(*memory),
                               .log_capacity = log_capacity_,
                               .connection = channel_->release(),
                               .tls = is_encrypted() ? channel_->security() : nullptr,
                               .better_later = better_later,
                               .probes_first = announce};
  }
}

} // namespace weft::detail
