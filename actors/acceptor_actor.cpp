#include "actors/acceptor_actor.hpp"

#include <array>
#include <list>

#include "actors/supervision/tree.hpp"
#include "runtime/connections/connections.hpp"
#include "runtime/domain/domain_state.hpp"
#include "transport/control_channel.hpp"
#include "transport/protocol/status_pages.hpp"
#include "transport/tls/credentials.hpp"

namespace weft::detail {
namespace {

constexpr int max_accepts_per_turn = 64;
// With no room for another connection, a listener stays readable. It is left alone for this long.
constexpr auto accept_pause = std::chrono::milliseconds{20};
// If there is no room, a greeting that has stalled for this share of its time makes way for a newer
// one. So strangers cannot shut peers out, and a crowd of peers waits in the kernel's backlog.
constexpr int silent_grace_divisor = 20;
constexpr int begun_grace_divisor = 4;

// Each holds a copy of the status.
constexpr std::size_t max_inquiries = 8;

class acceptor_actor final : public behaviour<acceptor_interface> {
public:
  acceptor_actor(actor_ref<acceptor_interface> self, node_context& node,
                 const supervision_tree& tree)
      : self_{std::move(self)},
        node_{&node},
        tree_{&tree},
        counters_{node.shards.front().counters} {
    self_->send(listeners_changed{}); // This life has yet to watch any.
  }

  ~acceptor_actor() override { counters_->handshakes.set(0); }

  void handle(listeners_changed& /*unused*/) override { watch_listeners(); }

private:
  struct watched_listener final : io_watcher {
    watched_listener(acceptor_actor& parent, listener_set::entry listening)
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

  /// How far a greeting has come, which decides whether it can be made to give way.
  enum class standing : std::uint8_t {
    silent, ///< Nothing whole has come.
    begun,
    safe, ///< It waits for this side, or has proved itself.
  };

  /// A connection that has yet to say which session it is for. It holds no state of a peer's.
  struct greeting final : io_watcher {
    greeting(acceptor_actor& parent, std::unique_ptr<stream> connection,
             std::shared_ptr<domain_state> listening)
        : owner{&parent},
          target{std::move(listening)},
          channel{std::move(connection), role::acceptor, target->credentials().current()},
          watch{parent.self_->loop().events(), channel.connection().handle(), *this},
          stepped_at{parent.self_->loop().now()},
          deadline{parent.self_->make_timer([this] {
            owner->drop(*this, {errc::timed_out, "it did not finish its greeting in time"});
          })},
          turn{[this] { owner->self_->activate([this] { owner->exchange_keys(*this); }); }} {}

    void on_ready() override {
      owner->self_->activate([this] { owner->on_input(*this); });
    }

    acceptor_actor* owner;
    std::shared_ptr<domain_state> target;
    control_channel channel;
    io_watch watch;
    time_point stepped_at; ///< When it came, or was last seen to have sent something.
    std::size_t bytes_at_step = 0;
    timer deadline;
    key_exchange_pacer::ticket turn;
    std::optional<handshake::hello> peer;
    std::string status; ///< For an inquirer.
    std::size_t status_sent = 0;
    standing rank = standing::silent;
    std::list<greeting>::iterator place;
  };

  [[nodiscard]] std::list<greeting>& line(standing rank) {
    return greetings_.at(static_cast<std::size_t>(rank));
  }

  [[nodiscard]] std::size_t greeting_count() const noexcept {
    return greetings_[0].size() + greetings_[1].size() + greetings_[2].size();
  }

  void watch_listeners() {
    listeners_.clear();
    for (auto& listening : node_->listeners.entries()) {
      listeners_.emplace_back(*this, std::move(listening));
    }
  }

  void accept_from(watched_listener& ready) {
    // The first time only: after that, nobody may be waiting.
    const auto make_room = [&](int count) {
      return count == 0 && (drop_stalled(standing::silent, silent_grace_divisor) ||
                            drop_stalled(standing::begun, begun_grace_divisor));
    };
    for (int count = 0; count < max_accepts_per_turn; ++count) {
      const bool room = greeting_count() < node_->options.max_handshakes || make_room(count);
      const auto accepted =
          room ? set_up([&] { return accept_one(ready.source); })
               : fail(errc::limit_reached, "max_handshakes connections are greeting");
      if (!accepted && count == 0 && !(room && make_room(count))) {
        node_->log.write(log_level::warning, [&] {
          return "new connections have to wait: " + accepted.error().message();
        });
        ready.watch = {};
        reopen_.set(self_->loop().now() + accept_pause);
      }
      if (!accepted.value_or(false)) {
        return;
      }
    }
  }

  /// False if nobody is waiting.
  result<bool> accept_one(const listener_set::entry& source) {
    return source.socket->accept().map([&](std::unique_ptr<stream> connection) {
      if (!connection) {
        return false;
      }
      auto& silent = line(standing::silent);
      auto& arrival = silent.emplace_back(*this, std::move(connection), source.owner);
      arrival.place = std::prev(silent.end());
      renew_deadline(arrival);
      counters_->handshakes.set(greeting_count());
      return true;
    });
  }

  void renew_deadline(greeting& arrival) {
    arrival.deadline.set(after(self_->loop().now(), node_->options.handshake_timeout));
  }

  void note_step(greeting& arrival, standing rank) {
    line(rank).splice(line(rank).end(), line(arrival.rank), arrival.place);
    arrival.rank = rank;
    arrival.stepped_at = self_->loop().now();
    arrival.bytes_at_step = arrival.channel.bytes_read();
  }

  /// Drops the one of that standing that has kept this side waiting longest, if that is too long.
  bool drop_stalled(standing rank, int grace_divisor) {
    const auto grace = node_->options.handshake_timeout / grace_divisor;
    while (!line(rank).empty() && self_->loop().now() - line(rank).front().stepped_at >= grace) {
      auto& oldest = line(rank).front();
      const auto whole = oldest.channel.read_unit(); // It may be this side that is behind.
      if (whole == false && oldest.channel.bytes_read() != oldest.bytes_at_step) {
        note_step(oldest, rank); // Slow, but coming. Its deadline still holds.
        continue;
      }
      if (!whole.value_or(false)) {
        drop(oldest, {errc::limit_reached, "its greeting made way for a newer one"});
        return true;
      }
      const auto before = greeting_count();
      on_input(oldest);
      if (greeting_count() != before) {
        return true;
      }
    }
    return false;
  }

  void on_input(greeting& arrival) {
    if (!arrival.channel.needs_key_exchange()) {
      return greet(arrival);
    }
    if (arrival.turn.is_linked()) {
      arrival.watch = {}; // A dialler sends nothing now, unless it is to hang up.
      drop_if_gone(arrival);
    } else if (const auto whole = arrival.channel.read_unit(); !whole) {
      drop(arrival, whole.error());
    } else if (*whole) {
      note_step(arrival, standing::safe);
      renew_deadline(arrival);
      node_->shards.front().key_exchanges->enqueue(arrival.turn,
                                                   arrival.channel.claims_resumption());
    }
  }

  bool drop_if_gone(greeting& arrival) {
    const bool gone = arrival.channel.connection().has_hung_up();
    if (gone) {
      drop(arrival, {errc::link_lost, "it hung up before its turn came"});
    }
    return gone;
  }

  void exchange_keys(greeting& arrival) {
    if (!drop_if_gone(arrival)) {
      arrival.watch = {};
      arrival.watch = {self_->loop().events(), arrival.channel.connection().handle(), arrival};
      renew_deadline(arrival);
      greet(arrival);
    }
  }

  void greet(greeting& arrival) {
    const auto units_before = arrival.channel.units_taken();
    auto received = arrival.channel.receive();
    if (!received) {
      return drop(arrival, received.error());
    }
    if (arrival.channel.units_taken() != units_before) {
      note_step(arrival, arrival.channel.is_authenticated() ? standing::safe : standing::begun);
    }
    if (!*received) {
      return;
    }
    auto* hello = std::get_if<handshake::hello>(&**received);
    const auto* request = std::get_if<handshake::request>(&**received);
    auto step = result<>{};
    if (hello != nullptr && !arrival.peer) {
      // Answered even if the two do not match, so that the dialler can tell its user why.
      arrival.peer = std::move(*hello);
      step = arrival.channel.send(arrival.target->hello());
    } else if (request != nullptr && arrival.peer) {
      return hand_over(arrival, *request);
    } else if (std::holds_alternative<handshake::inquiry>(**received) && arrival.peer) {
      return send_status(arrival);
    } else {
      step = fail(errc::protocol_error, "it sent a handshake message out of turn");
    }
    if (!step) {
      drop(arrival, step.error());
    }
  }

  void hand_over(greeting& arrival, const handshake::request& request) {
    if (const auto match = check_compatible(arrival.target->hello(), *arrival.peer); !match) {
      return drop(arrival, match.error());
    }
    arrival.watch = {};
    auto incoming = incoming_connection{std::move(arrival.channel), *arrival.peer, request};
    if (const auto admitted = admit(*arrival.target, incoming); !admitted) {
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
      if (inquiries_ == max_inquiries) {
        arrival.channel.refuse(handshake::reason::full, max_inquiries);
        return drop(arrival, {errc::limit_reached, "eight others are asking for the status"});
      }
      const auto credentials = arrival.target->credentials().current();
      arrival.status =
          pack_status({.actors = tree_->report(),
                       .peers = arrival.target->peers(),
                       .methods = node_->metrics->methods().report(),
                       .key_fingerprints = credentials ? fingerprints_of(credentials->keys())
                                                       : std::vector<std::string>{},
                       .refused_dials = node_->metrics->refused_dials().report(),
                       .refused_peers = node_->metrics->refused_peers().report()});
      inquiries_ += arrival.status.empty() ? 0U : 1U;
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
    inquiries_ -= arrival.status.empty() ? 0U : 1U;
    line(arrival.rank).erase(arrival.place);
    counters_->handshakes.set(greeting_count());
  }

  actor_ref<acceptor_interface> self_;
  node_context* node_;
  const supervision_tree* tree_;
  shard_counters* counters_;
  std::list<watched_listener> listeners_;
  std::array<std::list<greeting>, 3> greetings_; ///< By standing, and then by stepped_at.
  std::size_t inquiries_ = 0;
  timer reopen_ = self_->make_timer([this] { watch_listeners(); });
  mailbox_reader<mailbox<listeners_changed>> reader_{node_->listeners.acceptor, self_};
};

} // namespace

behaviour_factory<acceptor_interface> acceptor_behaviour(node_context& node,
                                                         const supervision_tree& tree) {
  return [&node, &tree](actor_ref<acceptor_interface> self) {
    return std::make_unique<acceptor_actor>(std::move(self), node, tree);
  };
}

} // namespace weft::detail
