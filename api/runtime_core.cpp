#include "api/runtime_core.hpp"

#include <fmt/core.h>

#include "base/exhaustion.hpp"
#include "base/thread.hpp"
#include "runtime/node/options_check.hpp"
#include "runtime/session/session_state.hpp"

namespace weft::detail {

result<runtime> runtime_core::start(const runtime_options& options,
                                    std::shared_ptr<environment> machine,
                                    caf::actor_system* system) {
  return set_up([&] {
    return checked(options).and_then([&](runtime_options&& chosen) {
      auto core = make_process_owned<runtime_core>(std::make_shared<node_context>(
          std::move(chosen), machine ? std::move(machine) : make_system_environment()));
      const auto& algorithm = core->node().options.congestion_control;
      return (algorithm.empty()
                  ? result<>{}
                  : core->node().environment->net().check_congestion_control(algorithm))
          .and_then([&] { return core->make_shards(); })
          .and_then([&] { return core->serve_metrics(); })
          .and_then([&] {
            return system != nullptr ? result<>{} : caf_system::check_room_for_own_system();
          })
          .and_then([&] {
            core->actors_ = std::make_unique<actor_tree>(
                core->node(), system,
                [self = core.get()](const error& reason) { self->on_root_exit(reason); });
            core->node().actors = core->actors_.get();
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
  biased_mutex::allow_favourites();
  for (std::size_t index = 0; index < options.shards; ++index) {
    auto events = node_->environment->make_reactor();
    if (!events) {
      return failure{events.error()};
    }
    // An eighth of the time-out leaves a heartbeat several turns in which to go out.
    const auto loop =
        std::make_shared<event_loop>(std::move(*events), options.spin, options.link_timeout / 8);
    auto& counters = node_->metrics->shard(index);
    if (options.blocking_threshold != duration{}) {
      loop->watch_for_blocking({counters.last_host_code, options.blocking_threshold,
                                std::bind_front(&node_context::note_blocked, node_.get(), index)});
    }
    node_->shards.push_back(
        {.index = index,
         .loop = loop,
         .driver = std::make_shared<shard_driver>(loop, options.threads, options.spin),
         .counters = &counters,
         .timers = std::make_unique<host_timers>(*loop, counters),
         .key_exchanges = std::make_unique<key_exchange_pacer>(*loop, options.handshake_timeout),
         .dials = std::make_unique<dial_window>(options.handshake_timeout)});
  }
  return {};
}

result<> runtime_core::serve_metrics() {
  if (node_->options.metrics_address.empty()) {
    return {};
  }
  auto& net = node_->environment->net();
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

void runtime_core::launch() {
  if (node_->options.threads != threading::host_turned) {
    for (const auto& shard : node_->shards) {
      threads_.push_back(start_thread_with_heap(fmt::format("weft-shard-{}", threads_.size()),
                                                [driver = shard.driver] { driver->run(); }));
    }
  }
  actors_->start();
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
  const auto over = std::stop_source{};
  node_->endpoints.when_empty([node = node_, done = std::move(done), over](bool orderly) {
    over.request_stop();
    node->listeners.close_all();
    const auto& first = node->shards.front();
    // Twice, to come after the acceptor has handled that message and closed the sockets.
    first.loop->post([&first, done, orderly] {
      first.loop->post([&first, done, orderly] {
        if (done) {
          call_host(*first.counters, [&] {
            done(orderly
                     ? result<>{}
                     : fail(errc::timed_out, "an endpoint or a handler did not finish in time"));
          });
        }
      });
    });
  });
  const auto give_up = [&endpoints = node_->endpoints](const result<>& waited) {
    if (waited || waited.error().code() != errc::cancelled) {
      endpoints.abandon_work();
    }
  };
  if (!node_->shards.front().timers->add(timeout, give_up, over.get_token())) {
    give_up({});
  }
}

void runtime_core::on_failure(std::function<void(const error&)> handler) {
  const auto lock = std::scoped_lock{mutex_};
  on_failure_.swap(handler);
}

void runtime_core::on_root_exit(const error& reason) {
  if (reason) {
    // No actor is left to do it.
    for (const auto& open : node_->endpoints.shut(because(errc::closed, reason))) {
      open->loop().post([open, reason] { open->owned().end(reason); });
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
    if (shard.loop->is_current()) {
      shard.driver->after_turn([core] { core->shut_down(); });
      shard.loop->wake();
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
    shard.driver->stop();
  }
  for (auto& thread : std::exchange(threads_, {})) {
    // After one of its own handlers, a shard's thread does all this itself, and then ends.
    thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
  }
  for (const auto& shard : node_->shards) {
    shard.driver->close();
  }
  node_->listeners.close_all();
  if (actors_) {
    actors_->supervision().clear();
  }
  domains_.close();
  node_->close_waitables();
  node_->own_presence.reset();
  node_->actors = nullptr;
  actors_.reset();
  exposer_.reset();
  node_->metrics->mark_stopped();
}

void runtime_core::wind_down() {
  const auto drained = std::make_shared<std::promise<void>>();
  const auto empty = drained->get_future();
  drain(node_->options.close_timeout, [drained](const result<>& /*how*/) { drained->set_value(); });
  await(empty);
  domains_.end_receives();
  for (const auto& shard : node_->shards) {
    shard.timers->close();
  }
  actors_->stop();
  await(root_gone_.get_future());
}

void runtime_core::await(const std::future<void>& event) {
  auto unturned = std::vector<shard_driver*>{};
  for (const auto& shard : node_->shards) {
    if (shard.driver->threads() != threading::own_threads || shard.driver->is_own_thread()) {
      unturned.push_back(shard.driver.get());
    }
  }
  if (unturned.empty()) {
    event.wait();
  }
  while (event.wait_for(duration::zero()) != std::future_status::ready) {
    auto busy = false;
    for (auto* driver : unturned) {
      busy = driver->poll() || busy;
    }
    if (!busy) {
      unturned.front()->wait(unturned.front()->loop().events().now() +
                             std::chrono::milliseconds{1});
    }
  }
}

} // namespace weft::detail
