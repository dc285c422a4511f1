#include "actors/runtime_core.hpp"

#include <fmt/core.h>

#include "actors/acceptor_actor.hpp"
#include "actors/endpoint/endpoint_state.hpp"
#include "actors/options_check.hpp"
#include "base/exhaustion.hpp"
#include "base/thread.hpp"

namespace weft::detail {

result<runtime> runtime_core::start(const runtime_options& options,
                                    std::shared_ptr<environment> world, caf::actor_system* system) {
  return set_up([&] {
    return checked(options).and_then([&](runtime_options&& chosen) {
      auto core = make_process_owned<runtime_core>(std::make_shared<node_context>(
          std::move(chosen), world ? std::move(world) : make_system_environment()));
      return core->make_shards()
          .and_then([&] { return core->serve_metrics(); })
          .and_then([&] {
            return system != nullptr ? result<>{} : caf_host::check_room_for_own_system();
          })
          .and_then([&] {
            core->plant_tree(system);
            return core->domains_.open(core->node().options.domain);
          })
          .map([&](const auto& /*opened*/) {
            core->launch();
            return runtime{std::move(core)};
          });
    });
  });
}

result<> runtime_core::make_shards() {
  const auto& options = node_->options;
  for (std::size_t index = 0; index < options.shards; ++index) {
    auto events = node_->world->make_reactor();
    if (!events) {
      return failure{events.error()};
    }
    const auto loop =
        std::make_shared<event_loop>(std::move(*events), options.spin, options.threads);
    node_->shards.push_back(
        {.loop = loop,
         .counters = &node_->metrics->shard(index),
         .key_exchanges = std::make_unique<key_exchange_pacer>(*loop, options.handshake_timeout),
         .dials = std::make_unique<dial_window>(options.handshake_timeout)});
  }
  return {};
}

result<> runtime_core::serve_metrics() {
  if (node_->options.metrics_address.empty()) {
    return {};
  }
  auto& net = node_->world->net();
  return address::parse(node_->options.metrics_address)
      .and_then([&](const address& named) { return net.resolve(named); })
      .and_then([&](const std::vector<address>& numeric) {
        // The exposer cannot say why a port would not bind, and a trial can.
        return net.listen(numeric.front()).map([&](const auto& /*trial*/) {
          return numeric.front();
        });
      })
      .map_error([](const error& why) {
        return error{why.code(), "metrics: " + why.message(), why.cause()};
      })
      .and_then([&](const address& where) { return exposer::start(where, node_->metrics); })
      .map([&](std::unique_ptr<exposer> started) { exposer_ = std::move(started); });
}

void runtime_core::plant_tree(caf::actor_system* system) {
  node_->actors = std::make_unique<caf_host>(system);
  auto& tree = node_->tree;
  tree.observe_failures([&log = node_->log](const std::string& name, const error& why) {
    log.write(spends_budget(why) ? log_level::error : log_level::warning,
              [&] { return fmt::format("the actor {} failed: {}", name, why.message()); });
  });
  const auto supervisor = [&](std::string name, const shard_context& shard, supervisor_kind kind) {
    const bool ordered = kind == supervisor_kind::runtime || kind == supervisor_kind::shard;
    const auto rule = ordered ? strategy::one_for_one : strategy::pool;
    const auto policy =
        supervisor_policy{rule, node_->options.restart_intensity, node_->options.restart_period};
    return supervisor_spec(std::move(name), *node_->actors, shard.loop, policy,
                           shard.counters->actor_restarts[kind]);
  };

  const auto& first = node_->shards.front();
  root_ = tree.plant(supervisor("runtime", first, supervisor_kind::runtime),
                     [this](const error& reason) { on_root_exit(reason); });
  node_->notifier_supervisor =
      tree.add(root_, supervisor("notifiers", first, supervisor_kind::notifiers));
  tree.add(root_, worker_spec("acceptor", *node_->actors, first.loop, acceptor_behaviour(*node_)));
  for (std::size_t index = 0; index < node_->shards.size(); ++index) {
    auto& shard = node_->shards[index];
    const auto parent =
        tree.add(root_, supervisor(fmt::format("shard-{}", index), shard, supervisor_kind::shard));
    shard.nic_supervisor = tree.add(parent, supervisor("nics", shard, supervisor_kind::nics));
    shard.queue_supervisor = tree.add(parent, supervisor("queues", shard, supervisor_kind::queues));
    shard.endpoint_supervisor =
        tree.add(parent, supervisor("endpoints", shard, supervisor_kind::endpoints));
  }
}

void runtime_core::launch() {
  if (node_->options.threads == threading::own_threads) {
    for (const auto& shard : node_->shards) {
      threads_.push_back(start_thread_with_heap(fmt::format("weft-shard-{}", threads_.size()),
                                                [loop = shard.loop] { loop->run(); }));
    }
  }
  node_->tree.launch(root_);
  launched_ = true;
}

std::optional<address> runtime_core::metrics_address() const {
  return exposer_ ? std::optional{exposer_->bound()} : std::nullopt;
}

void runtime_core::drain(duration timeout, completion done) {
  const auto whole = critical_section{};
  for (const auto& open : node_->endpoints.shut({errc::closed, "the runtime is shutting down"})) {
    open->request_close(timeout, true);
  }
  // The listeners stay until the end, since a session that is closing may have to resume.
  node_->endpoints.when_empty([node = node_, done = std::move(done)](bool orderly) {
    node->listeners.close_all();
    const auto& first = node->shards.front();
    // Twice, to come after the acceptor has handled that message and closed the sockets.
    first.loop->post([&first, done, orderly] {
      first.loop->post([&first, done, orderly] {
        if (done) {
          call_host(*first.counters, [&] {
            done(orderly ? result<>{}
                         : fail(errc::timed_out, "an endpoint had to be ended without its peer"));
          });
        }
      });
    });
  });
}

void runtime_core::on_failure(std::function<void(const error&)> handler) {
  const auto lock = std::scoped_lock{mutex_};
  on_failure_.swap(handler);
}

void runtime_core::on_root_exit(const error& reason) {
  if (reason) {
    // No actor is left to do it.
    for (const auto& open : node_->endpoints.shut(because(errc::closed, reason))) {
      open->loop().post([open, reason] { open->end(reason); });
    }
    node_->listeners.close_all();
    const auto& first = node_->shards.front();
    first.loop->post([this, &first, reason] {
      auto lock = std::unique_lock{mutex_};
      const auto handler = on_failure_;
      lock.unlock();
      if (handler) {
        call_host(*first.counters, [&] { handler(reason); });
      }
    });
  }
  root_gone_.set_value();
}

void runtime_core::retire(const std::shared_ptr<runtime_core>& core) {
  if (core->made_.is_inherited()) {
    return;
  }
  const auto whole = critical_section{};
  for (const auto& shard : core->node_->shards) {
    if (shard.loop->is_turning_here()) {
      shard.loop->after_turn([core] { core->shut_down(); });
      return;
    }
  }
  core->shut_down();
}

void runtime_core::shut_down() {
  const auto whole = critical_section{};
  if (std::exchange(launched_, false)) {
    wind_down();
  }
  for (const auto& shard : node_->shards) {
    shard.loop->post([loop = shard.loop.get()] { loop->stop_running(); });
  }
  for (auto& thread : std::exchange(threads_, {})) {
    // After one of its own handlers, a shard's thread does all this itself, and then ends.
    thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
  }
  for (const auto& shard : node_->shards) {
    shard.loop->close();
  }
  node_->listeners.close_all();
  node_->tree.clear();
  domains_.close();
  node_->close_waitables();
  node_->actors.reset();
  exposer_.reset();
  node_->metrics->mark_stopped();
}

void runtime_core::wind_down() {
  const auto drained = std::make_shared<std::promise<void>>();
  const auto empty = drained->get_future();
  drain(node_->options.close_timeout, [drained](const result<>& /*how*/) { drained->set_value(); });
  await(empty);
  domains_.end_receives();
  node_->tree.stop(root_);
  await(root_gone_.get_future());
}

void runtime_core::await(const std::future<void>& event) {
  auto unturned = std::vector<event_loop*>{};
  for (const auto& shard : node_->shards) {
    if (threads_.empty() || shard.loop->is_current()) {
      unturned.push_back(shard.loop.get());
    }
  }
  if (unturned.empty()) {
    event.wait();
  }
  while (event.wait_for(duration::zero()) != std::future_status::ready) {
    auto busy = false;
    for (auto* loop : unturned) {
      busy = loop->turn() || busy;
    }
    if (!busy) {
      unturned.front()->wait(unturned.front()->now() + std::chrono::milliseconds{1});
    }
  }
}

} // namespace weft::detail
