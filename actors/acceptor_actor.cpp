#include "actors/acceptor_actor.hpp"

#include <list>

#include "actors/domain_state.hpp"
#include "actors/status.hpp"
#include "transport/control_channel.hpp"

namespace weft::detail {
namespace {

constexpr int max_accepts_per_turn = 64;
// With no room for another connection, a listener stays readable. It is left alone for this long.
constexpr auto accept_pause = std::chrono::milliseconds{20};
// A greeting that has had this share of its time makes way for a newer one if there is no room. So
// strangers cannot shut peers out, and a crowd of peers waits in the kernel's backlog.
constexpr int grace_divisor = 20;
// Each holds a copy of the status.
constexpr std::size_t max_inquiries = 8;

class acceptor_actor final : public behaviour<acceptor_interface> {
public:
  acceptor_actor(actor_ref<acceptor_interface> self, node_context& node)
      : self_{std::move(self)}, node_{&node}, counters_{node.shards.front().counters} {
    node_->listeners.acceptor.hold(self_);
    watch_listeners();
  }

  ~acceptor_actor() override {
    node_->listeners.acceptor.hold(nullptr);
    counters_->handshakes.set(0);
  }

  void handle(listeners_changed& /*unused*/) override { watch_listeners(); }

private:
  struct door final : io_watcher {
    door(acceptor_actor& parent, listener_set::entry listening)
        : owner{&parent},
          source{std::move(listening)},
          watch{parent.self_->loop().events(), source.socket->handle(), *this} {}

    void on_ready() override {
      owner->self_->activate([this] { owner->accept_from(*this); });
    }

    acceptor_actor* owner;
    listener_set::entry source;
    io_watch watch;
  };

  /// A connection that has yet to say which session it is for. It holds no state of a peer's.
  struct greeting final : io_watcher {
    greeting(acceptor_actor& parent, std::unique_ptr<stream> connection,
             std::shared_ptr<domain_state> listening)
        : owner{&parent},
          target{std::move(listening)},
          channel{std::move(connection), role::acceptor, target->proof().current()},
          watch{parent.self_->loop().events(), channel.connection().handle(), *this},
          began{parent.self_->loop().now()},
          deadline{parent.self_->make_timer([this] {
            owner->drop(*this, {errc::timed_out, "it did not finish its greeting in time"});
          })} {}

    void on_ready() override {
      owner->self_->activate([this] { owner->greet(*this); });
    }

    acceptor_actor* owner;
    std::shared_ptr<domain_state> target;
    control_channel channel;
    io_watch watch;
    time_point began;
    timer deadline;
    std::optional<handshake::hello> peer;
    std::string status; ///< For an inquirer.
    std::size_t status_sent = 0;
    std::list<greeting>::iterator place;
  };

  void watch_listeners() {
    doors_.clear();
    for (auto& listening : node_->listeners.entries()) {
      doors_.emplace_back(*this, std::move(listening));
    }
  }

  void accept_from(door& ready) {
    // The first time only: after that, nobody may be waiting.
    const auto make_room = [&](int count) { return count == 0 && drop_oldest(); };
    for (int count = 0; count < max_accepts_per_turn; ++count) {
      const bool room = greetings_.size() < node_->options.max_handshakes || make_room(count);
      auto connection = room ? ready.source.socket->accept()
                             : fail(errc::limit_reached, "max_handshakes connections are greeting");
      if (!connection && count == 0 && !(room && make_room(count))) {
        node_->log.write(log_level::warning, [&] {
          return "new connections have to wait: " + connection.error().message();
        });
        ready.watch = {};
        reopen_.set(self_->loop().now() + accept_pause);
      }
      if (!connection || !*connection) {
        return;
      }
      auto& arrival = greetings_.emplace_back(*this, std::move(*connection), ready.source.owner);
      arrival.place = std::prev(greetings_.end());
      arrival.deadline.set(after(arrival.began, node_->options.handshake_timeout));
      counters_->handshakes.set(greetings_.size());
    }
  }

  bool drop_oldest() {
    const auto grace = node_->options.handshake_timeout / grace_divisor;
    if (greetings_.empty() || self_->loop().now() - greetings_.front().began < grace) {
      return false;
    }
    drop(greetings_.front(), {errc::limit_reached, "its greeting made way for a newer one"});
    return true;
  }

  void greet(greeting& arrival) {
    auto received = arrival.channel.receive();
    if (!received) {
      return drop(arrival, received.error());
    }
    if (!*received) {
      return;
    }
    auto* hello = std::get_if<handshake::hello>(&**received);
    const auto* wish = std::get_if<handshake::request>(&**received);
    auto step = result<>{};
    if (hello != nullptr && !arrival.peer) {
      // Answered even if the two do not match, so that the dialler can tell its user why.
      arrival.peer = std::move(*hello);
      step = arrival.channel.send(arrival.target->hello());
    } else if (wish != nullptr && arrival.peer) {
      return hand_over(arrival, *wish);
    } else if (std::holds_alternative<handshake::inquiry>(**received) && arrival.peer) {
      return send_status(arrival);
    } else {
      step = fail(errc::protocol_error, "it sent a handshake message out of turn");
    }
    if (!step) {
      drop(arrival, step.error());
    }
  }

  void hand_over(greeting& arrival, const handshake::request& wish) {
    if (const auto match = check_compatible(arrival.target->hello(), *arrival.peer); !match) {
      return drop(arrival, match.error());
    }
    arrival.watch = {};
    auto incoming = incoming_connection{std::move(arrival.channel), *arrival.peer, wish};
    if (const auto admitted = arrival.target->admit(incoming); !admitted) {
      node_->note_dropped(*counters_, incoming.channel.connection(), admitted.error());
    }
    forget(arrival);
  }

  void send_status(greeting& arrival) {
    if (!node_->options.answer_status) {
      arrival.channel.refuse(handshake::reason::by_host);
      return drop(arrival, {errc::refused, "it asked for the status, and answer_status is off"});
    }
    if (arrival.status.empty()) {
      if (std::cmp_equal(std::ranges::count_if(
                             greetings_, [](const auto& each) { return !each.status.empty(); }),
                         max_inquiries)) {
        arrival.channel.refuse(handshake::reason::full, max_inquiries);
        return drop(arrival, {errc::limit_reached, "eight others are asking for the status"});
      }
      arrival.status = packed_status(*arrival.target);
    }
    auto page = handshake::page{
        .bytes = arrival.status.substr(arrival.status_sent, handshake::page::max_bytes)};
    arrival.status_sent += page.bytes.size();
    page.last = arrival.status_sent == arrival.status.size();
    if (const auto sent = arrival.channel.send(page); !sent) {
      drop(arrival, sent.error());
    } else if (page.last) {
      forget(arrival);
    }
  }

  void drop(greeting& arrival, const error& why) {
    // A dialler that finds the two incompatible hangs up, and that is the better reason.
    const auto match = arrival.peer && arrival.peer->incarnation != 0
                           ? check_compatible(arrival.target->hello(), *arrival.peer)
                           : result<>{};
    node_->note_dropped(*counters_, arrival.channel.connection(), match ? why : match.error());
    forget(arrival);
  }

  void forget(greeting& arrival) {
    greetings_.erase(arrival.place);
    counters_->handshakes.set(greetings_.size());
  }

  actor_ref<acceptor_interface> self_;
  node_context* node_;
  shard_counters* counters_;
  std::list<door> doors_;
  std::list<greeting> greetings_;
  timer reopen_ = self_->make_timer([this] { watch_listeners(); });
};

} // namespace

behaviour_factory<acceptor_interface> acceptor_behaviour(node_context& node) {
  return [&node](actor_ref<acceptor_interface> self) {
    return std::make_unique<acceptor_actor>(std::move(self), node);
  };
}

} // namespace weft::detail
