#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <tuple>

#include "bench_protocol.hpp"
#include "busy_poller.hpp"
#include "commands.hpp"
#include "failure.hpp"
#include "node.hpp"
#include "plan_message.hpp"
#include "served_run.hpp"
#include "stop_signals.hpp"

namespace weft::cli {
namespace {

served_run* run_of(const endpoint& client) noexcept {
  return static_cast<served_run*>(client.context());
}

/// A handler that passes a message or a request on to its client's run.
template <auto Handler>
auto dispatch() {
  return [](auto&& incoming) {
    if (auto* const run = run_of(incoming.endpoint())) {
      (run->*Handler)(incoming);
    } else {
      incoming.endpoint().close();
    }
  };
}

/// Keeps a run for each client, and hands it what that client sends.
class bench_server {
public:
  void serve(const domain& service, const shard& home) {
    service.on_message(
        bench::start, [this, service, home](message start) { handle_start(service, home, start); });
    service.on_message(bench::ping, dispatch<&served_run::handle_ping>(), supply);
    service.on_message(bench::data, dispatch<&served_run::handle_data>(), supply);
    service.on_message(bench::check, dispatch<&served_run::handle_check>());
    service.on_message(bench::ask, dispatch<&served_run::handle_ask>());
    service.on_call(bench::echo, dispatch<&served_run::handle_echo>());
    service.on_call(bench::expose, dispatch<&served_run::handle_expose>());
    service.on_event([this](const endpoint_event& event) {
      auto* const run = run_of(event.endpoint);
      if (event.kind == event_kind::closed && run != nullptr) {
        run->end();
        runs_.erase(run);
        is_idle_ = runs_.empty();
        event.endpoint.set_context(nullptr);
      }
    });
  }

  /// Any thread.
  [[nodiscard]] bool idle() const noexcept { return is_idle_; }

private:
  static result<receive_buffer> supply(const endpoint& client, std::size_t size) {
    auto* const run = run_of(client);
    return run != nullptr ? run->supply(size) : tl::unexpected{error{errc::refused}};
  }

  void handle_start(const domain& service, const shard& home, message start) {
    const auto& client = start.endpoint();
    const auto plan = bench::read_plan(start.bytes());
    if (!plan || run_of(client) != nullptr) {
      client.close();
      return;
    }
    const auto run = std::make_shared<served_run>(service, home, client, *plan);
    runs_.emplace(run.get(), run);
    is_idle_ = false;
    client.set_context(run.get());
    run->begin();
  }

  std::map<const served_run*, std::shared_ptr<served_run>> runs_;
  std::atomic<bool> is_idle_{true};
};

} // namespace

void run(const bench_server_command& request) {
  // These outlive the runtime, which runs handlers while it is destroyed.
  auto server = bench_server{};
  auto stopping = std::atomic<bool>{false};
  const auto node = start_node(request.node);
  const auto home = node.shard();
  const auto service = value_or_throw(node.open_domain({.name = bench::domain_name}));
  server.serve(service, home);
  // What a reload gives is in the log.
  const auto signals = stop_signals{[service] { std::ignore = service.reload_credentials(); }};
  listen_and_announce(service, request.address);

  const auto on_stop = std::stop_callback{signals.token(), [&] {
                                            std::ignore = home.post([&stopping] {
                                              stopping = true;
                                              stopping.notify_one();
                                            });
                                          }};
  if (request.node.threads == threading::own_threads) {
    return stopping.wait(false);
  }
  auto poller = busy_poller{home};
  while (!stopping) {
    if (server.idle()) {
      home.wait(std::chrono::hours{1});
    } else {
      poller.turn();
    }
  }
}

} // namespace weft::cli
