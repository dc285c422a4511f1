#include "actors/acceptor_actor.hpp"

#include <list>

#include "actors/domain_state.hpp"
#include "transport/control_channel.hpp"

namespace weft::detail {
namespace {

// Past this many unfinished greetings the oldest is dropped, so strangers cannot shut peers out.
constexpr std::size_t max_greetings = 1024;
constexpr int max_accepts_per_turn = 64;

// Out of descriptors, a listener stays readable. It is left alone for this long instead.
constexpr auto accept_pause = std::chrono::milliseconds{50};

class acceptor_actor final : public behaviour<acceptor_interface> {
public:
  acceptor_actor(actor_ref<acceptor_interface> self, node_context& node)
      : self_{std::move(self)}, node_{&node} {
    node_->listeners.acceptor.hold(self_);
    watch_listeners();
  }

  ~acceptor_actor() override { node_->listeners.acceptor.hold(nullptr); }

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
          channel{std::move(connection)},
          watch{parent.self_->loop().events(), channel.connection().handle(), *this},
          deadline{parent.self_->make_timer([this] { owner->drop(*this); })} {}

    void on_ready() override {
      owner->self_->activate([this] { owner->greet(*this); });
    }

    acceptor_actor* owner;
    std::shared_ptr<domain_state> target;
    control_channel channel;
    io_watch watch;
    timer deadline;
    std::optional<handshake::hello> peer;
    std::list<greeting>::iterator place;
  };

  void watch_listeners() {
    doors_.clear();
    for (auto& listening : node_->listeners.entries()) {
      doors_.emplace_back(*this, std::move(listening));
    }
  }

  void accept_from(door& ready) {
    for (int count = 0; count < max_accepts_per_turn; ++count) {
      auto connection = ready.source.socket->accept();
      if (!connection) {
        ready.watch = {};
        reopen_.set(self_->loop().now() + accept_pause);
      }
      if (!connection || !*connection) {
        return;
      }
      if (greetings_.size() == max_greetings) {
        drop(greetings_.front());
      }
      auto& arrival = greetings_.emplace_back(*this, std::move(*connection), ready.source.owner);
      arrival.place = std::prev(greetings_.end());
      arrival.deadline.set(after(self_->loop().now(), node_->options.handshake_timeout));
    }
  }

  void greet(greeting& arrival) {
    auto received = arrival.channel.receive();
    if (received && !received->has_value()) {
      return;
    }
    auto* message = received ? &**received : nullptr;
    if (auto* hello = std::get_if<handshake::hello>(message); hello != nullptr && !arrival.peer) {
      // Answered even if the two do not match, so that the dialler can tell its user why.
      const auto ours = arrival.target->hello();
      if (arrival.channel.send(ours) && handshake::check_compatible(ours, *hello)) {
        arrival.peer = std::move(*hello);
        return;
      }
    } else if (auto* wish = std::get_if<handshake::request>(message);
               wish != nullptr && arrival.peer) {
      arrival.watch = {};
      if (arrival.target->admit({std::move(arrival.channel), *arrival.peer, *wish})) {
        greetings_.erase(arrival.place);
        return;
      }
    }
    drop(arrival);
  }

  void drop(greeting& arrival) {
    node_->shards.front().counters->dropped_connections.add();
    greetings_.erase(arrival.place);
  }

  actor_ref<acceptor_interface> self_;
  node_context* node_;
  std::list<door> doors_;
  std::list<greeting> greetings_;
  timer reopen_ = self_->make_timer([this] { watch_listeners(); });
};

} // namespace

void listener_set::add(entry listening) {
  {
    const auto lock = std::scoped_lock{mutex_};
    entries_.push_back(std::move(listening));
  }
  acceptor.send(listeners_changed{});
}

void listener_set::close_all() {
  {
    const auto lock = std::scoped_lock{mutex_};
    entries_.clear();
  }
  acceptor.send(listeners_changed{});
}

void listener_set::close_those_of(const domain_state& owner) {
  {
    const auto lock = std::scoped_lock{mutex_};
    std::erase_if(entries_, [&](const entry& each) { return each.owner.get() == &owner; });
  }
  acceptor.send(listeners_changed{});
}

std::vector<listener_set::entry> listener_set::entries() const {
  const auto lock = std::scoped_lock{mutex_};
  return entries_;
}

behaviour_factory<acceptor_interface> acceptor_behaviour(node_context& node) {
  return [&node](actor_ref<acceptor_interface> self) {
    return std::make_unique<acceptor_actor>(std::move(self), node);
  };
}

} // namespace weft::detail
