#include "sim/scenario.hpp"
#include "sim/failing_heap.hpp"

#include <algorithm>

#include "api/runtime_core.hpp"
#include "sim/host.hpp"
#include "sim/operation_order.hpp"
#include "sim/sim_environment.hpp"
#include "sim/thread_crew.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t node_count = 3;
constexpr std::size_t actions_per_storm = 200;

// Shorter than the default session time-out by enough that no outage of a lossless run ends one.
constexpr auto longest_storm = 12s;

// Above the longest wait between two tries for a better link, plus a session time-out.
constexpr auto time_to_recover = 120s;

constexpr std::size_t max_turns = 2'000'000;

/// A run is lossless or harsh. A lossless one has only faults that cost a pause, and so every
/// message must arrive. A harsh one also restarts nodes, kills supervisors, fails allocations and
/// outlasts sessions.
class scenario {
public:
  scenario(std::uint64_t seed, caf::actor_system& system)
      : world_{seed},
        system_{&system},
        model_{world_.one_in(2), max_window_bytes_},
        kills_{world_.one_in(2)} {
    using enum transport;
    const auto best = std::array{tcp, tcp, verbs, verbs, ud, shm}.at(world_.below(6));
    options_.transports =
        best == transport::tcp ? std::vector{best} : std::vector{best, transport::tcp};
    options_.threads = threading::host_turned;
    options_.spin = 0s;
    options_.window_bytes = std::size_t{128} << 10U;
    options_.max_window_bytes = max_window_bytes_;
    // The small one holds the largest call, or two large unexpected messages at most.
    options_.receive_budget_bytes = std::size_t{world_.one_in(2) ? 512U : 144U} << 10U;
    if (world_.one_in(2)) { // So that endpoints wait in line for it.
      options_.total_receive_budget_bytes = options_.receive_budget_bytes;
    }
    options_.max_receives = max_receives_;
    options_.restart_intensity = 1000;
    options_.session_timeout = session_timeout_;
  }

  run_report run() {
    world_.spoil_datagrams();
    for (node_index index = 0; index < node_count; ++index) {
      start(index);
    }
    const auto storm_ends = world_.now() + longest_storm;
    for (std::size_t count = 0; count < actions_per_storm && world_.now() < storm_ends; ++count) {
      act();
      run_until(
          std::min(storm_ends, world_.now() + world_.some_time(world_.one_in(12) ? 4s : 8ms)));
    }
    recover();
    close();
    model_.finish();
    books_.finish();
    check_operation_order(books_);
    sessions_.finish();
    return {model_.fault(), model_.trace(), world_.happened()};
  }

private:
  struct shard_slot {
    shard handle;
    const sim_reactor* reactor;
    host* service;
    bool asleep = false;
  };

  struct node_slot {
    std::unique_ptr<host> service{};
    std::vector<shard_slot> shards{};
    std::shared_ptr<bool> drained{};
  };

  void start(node_index index) {
    auto& slot = nodes_.at(index);
    options_.name = "node-" + std::to_string(index);
    options_.shards = 1 + world_.below(2);
    world_.plug_in(index);
    slot.service = host::start(world_, model_, sessions_, slow_, index, options_, *system_);
    if (!slot.service) {
      return;
    }
    slot.service->add_operations(books_, operators_);
    const auto& node = slot.service->node();
    for (std::size_t number = 0; number < options_.shards; ++number) {
      const auto& loop = *detail::runtime_core::of(node).node().shards[number].loop;
      slot.shards.push_back(
          {node.shard(number), &dynamic_cast<sim_reactor&>(loop.events()), slot.service.get()});
    }
    slot.service->connect(world_.below(node_count), "");
    if (index < 2) {
      slot.service->connect(1 - index, "pair");
      slot.service->connect(1 - index, operator_host::channel);
    }
  }

  void stop(node_index index) {
    nodes_.at(index).service.reset();
    nodes_.at(index) = {};
  }

  void drain(node_slot& slot, duration timeout) {
    sessions_.leaving(slot.service->life());
    slot.drained = std::make_shared<bool>(false);
    slot.service->node().drain(timeout, [done = slot.drained](const result<>&) { *done = true; });
  }

  void turn(shard_slot& chosen) {
    world_.advance_to(world_.now() + 2us);
    chosen.handle.poll();
    if (slow_.take_news() && chosen.service->holds_callbacks()) {
      world_.count("callbacks held for a later turn");
    }
    chosen.asleep = chosen.handle.arm();
    chosen.service->operations().read_entries();
    model_.require(++turns_ < max_turns, "the nodes never come to rest");
  }

  /// Turns one shard that has a reason to be awake. A lost wake-up therefore hangs the run.
  bool turn_a_shard() {
    awake_.clear();
    for (auto& slot : nodes_) {
      for (auto& each : slot.shards) {
        if (!each.asleep || each.reactor->is_ready()) {
          awake_.push_back(&each);
        }
      }
    }
    if (awake_.empty()) {
      return false;
    }
    turn(*awake_[world_.below(awake_.size())]);
    return true;
  }

  void run_until(time_point end) {
    while (world_.now() < end && model_.fault().empty()) {
      if (turn_a_shard()) {
        continue;
      }
      auto next = std::min(end, world_.next_arrival());
      for (const auto& slot : nodes_) {
        for (const auto& each : slot.shards) {
          next = std::min(next, each.reactor->alarm());
        }
      }
      world_.advance_to(next);
    }
    for (node_index index = 0; index < node_count; ++index) {
      if (const auto& drained = nodes_.at(index).drained; drained && *drained) {
        stop(index);
      }
    }
  }

  template <class Done>
  void require_within(duration limit, const char* what, const Done& done) {
    const auto end = world_.now() + limit;
    while (!done() && world_.now() < end && model_.fault().empty()) {
      run_until(world_.now() + 250ms);
    }
    model_.require(done(), what);
  }

  /// The thread that turned a shard last writes at once, and any other goes through the queue. That
  /// is thread 0, unless another takes the node's shards over here.
  void in_any_thread(node_slot& slot, const std::function<void()>& deed) {
    const auto thread = world_.one_in(3) ? 1 + world_.below(thread_crew::size - 1) : 0;
    const bool takes_over = thread != 0 && world_.one_in(5);
    threads_.run_on(thread, [&] {
      if (takes_over) {
        std::ranges::for_each(slot.shards, [this](shard_slot& each) { turn(each); });
      }
      deed();
    });
  }

  /// Threads take turns at one endpoint, which `deed` is given a number for.
  void in_a_few_threads(node_slot& slot, const std::function<void(std::size_t)>& deed) {
    const auto pick = world_.random();
    for (auto left = world_.one_in(3) ? 2 + world_.below(2) : 1; left != 0; --left) {
      in_any_thread(slot, [&] { deed(pick); });
    }
  }

  void act() {
    const auto index = world_.below(node_count);
    auto& slot = nodes_.at(index);
    auto* service = slot.service.get();
    const auto choice = world_.below(100);
    if (starves_ && world_.one_in(10)) {
      failing_heap::fail_after(world_.below(40));
    }
    if (service == nullptr) {
      if (choice < 25) {
        start(index);
      }
    } else if (choice < 24) {
      in_a_few_threads(slot, [&](std::size_t pick) { service->operations().act(pick); });
    } else if (choice < 56) {
      in_a_few_threads(slot, [&](std::size_t pick) { service->send_some(pick); });
    } else if (choice < 72) {
      in_any_thread(slot, [&] { service->fidget(); });
    } else if (choice < 74) {
      service->connect(world_.below(node_count), world_.one_in(2) ? "pair" : "");
    } else if (choice < 76) {
      service->drop_a_link();
    } else if (choice < 93) {
      hurt_the_network(index);
    } else if (choice < 98) {
      hurt_an_actor(*service);
    } else if (!model_.lossless()) {
      end_something(index);
    }
  }

  void hurt_the_network(node_index near) {
    const auto fault = static_cast<pipe_fault>(world_.below(pipe_fault_count));
    const auto choice = world_.below(10);
    if (choice < 5) {
      world_.hurt_a_connection(world_.one_in(2) ? pipe_fault::cut : fault);
    } else if (choice < 7) {
      world_.lay_trap(world_.below(handshake_steps), fault);
    } else if (choice < 8) {
      world_.replay_a_handshake();
    } else {
      const auto which = world_.one_in(2) ? wire::ip : wire::fabric;
      const auto far = world_.below(node_count);
      const auto length = world_.one_in(2) ? world_.some_time(10s) : 5s;
      const bool both_ways = world_.one_in(2);
      world_.partition(which, near, far, length);
      world_.partition(which, both_ways ? far : near, both_ways ? near : far, length);
      world_.count(both_ways ? "partition" : "one-way partition");
    }
  }

  void hurt_an_actor(const host& service) {
    if (!kills_) {
      return;
    }
    if (world_.one_in(3)) {
      return world_.fail_setup_steps(2);
    }
    const auto actors = service.node().actors();
    const auto path = actors[1 + world_.below(actors.size() - 1)].path;
    const auto name = path.substr(path.rfind('/') + 1);
    const auto kind = name.substr(0, name.find('-'));
    const bool holds_sessions = kind == "shard" || kind == "endpoints";
    if ((!holds_sessions || !model_.lossless()) &&
        detail::runtime_core::of(service.node()).actors().supervision().kill(path)) {
      world_.count("killed " + kind);
      if (holds_sessions) {
        sessions_.supervisor_killed(service.life());
      }
    }
  }

  void end_something(node_index index) {
    auto& slot = nodes_.at(index);
    const auto choice = world_.below(4);
    if (choice < 2) {
      world_.pull_the_plug(index, choice == 0);
      stop(index);
      world_.count("crashed node");
    } else if (choice == 2) {
      slot.service->close_an_endpoint();
    } else if (!slot.drained) {
      drain(slot, world_.some_time(4s));
      world_.count("drained node");
    }
  }

  template <class Test>
  [[nodiscard]] bool all_hosts(const Test& test) {
    return std::ranges::all_of(nodes_, [&](node_slot& slot) { return test(*slot.service); });
  }

  void recover() {
    world_.heal();
    failing_heap::heal();
    slow_.heal();
    require_within(10s, "a drain outlasted its deadline", [&] {
      return std::ranges::none_of(nodes_,
                                  [](const node_slot& slot) { return slot.drained != nullptr; });
    });
    for (node_index index = 0; index < node_count; ++index) {
      if (!nodes_.at(index).service) {
        start(index);
      }
    }
    const auto recovered = [&] {
      for (auto& slot : nodes_) {
        slot.service->cooperate();
      }
      return model_.settled() && books_.settled() &&
             all_hosts([&](host& each) { return each.is_linked(options_.transports.front()); });
    };
    // A link that died in silence looks well until it has been probed, and a close takes its time.
    std::ignore = recovered();
    run_until(world_.now() + 15s);
    require_within(time_to_recover, "no recovery after healing", recovered);

    auto sent = std::vector<message_index>{};
    for (auto& slot : nodes_) {
      std::ranges::copy(slot.service->send_everywhere(), std::back_inserter(sent));
    }
    require_within(1s, "no progress after recovery", [&] {
      return std::ranges::all_of(sent, [&](auto message) { return model_.was_delivered(message); });
    });
  }

  /// Closes with messages in flight and links being cut, which must lose none of them.
  void close() {
    model_.expect_closes();
    world_.spoil_datagrams();
    for (auto& slot : nodes_) {
      slot.service->send_some(world_.random());
      for (const auto& actor : slot.service->node().actors()) {
        model_.require(kills_ || actor.restarts == 0, "an outage made " + actor.path + " restart");
      }
    }
    for (auto& slot : nodes_) {
      drain(slot, 20s);
    }
    for (int cuts = 0; cuts < 3; ++cuts) {
      run_until(world_.now() + world_.some_time(4ms));
      world_.hurt_a_connection(pipe_fault::cut);
    }
    require_within(21s, "a drain outlasted its deadline", [&] {
      return std::ranges::none_of(nodes_,
                                  [](const node_slot& slot) { return slot.drained != nullptr; });
    });
  }

  world world_;
  caf::actor_system* system_;
  std::size_t max_window_bytes_ = std::size_t{world_.one_in(2) ? 512U : 128U} << 10U;
  model model_;
  duration session_timeout_ = model_.lossless() || world_.one_in(2) ? 30s : 3s;
  session_log sessions_{world_, model_, session_timeout_};
  /// It also limits deferred messages, and past that they wait in line.
  std::size_t max_receives_ = world_.one_in(6) ? 2 : 1024;
  ledger books_{world_, model_, sessions_, max_receives_};
  operator_directory operators_;
  slow_callbacks slow_{world_, model_};
  thread_crew threads_;
  bool kills_;
  bool starves_ = kills_ && !model_.lossless(); ///< Allocations fail.
  runtime_options options_;
  std::size_t turns_ = 0;
  std::vector<shard_slot*> awake_; ///< A member only to spare an allocation in each turn.
  std::array<node_slot, node_count> nodes_;
};

} // namespace

run_report run_seed(std::uint64_t seed, caf::actor_system& system) {
  return scenario{seed, system}.run();
}

} // namespace weft::sim
