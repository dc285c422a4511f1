#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <stop_token>
#include <tuple>
#include <utility>

#include "bench_protocol.hpp"
#include "buffer_pool.hpp"
#include "busy_poller.hpp"
#include "commands.hpp"
#include "failure.hpp"
#include "node.hpp"
#include "payload_sequence.hpp"
#include "stop_signals.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

/// `bytes` must last until the endpoint closes. Any error but `would_block` means that it is
/// closing.
void reply(const endpoint& client, message_id id, std::span<const std::byte> bytes) {
  // A large message is sent in place only if it has a completion.
  const auto outcome = bytes.size() < large_message_bytes
                           ? client.send(id, bytes)
                           : client.send(id, bytes, [](const result<>&) {});
  if (!outcome && outcome.error().code() == errc::would_block) {
    std::ignore = client.when_writable([client, id, bytes](const result<>& room) {
      if (room) {
        reply(client, id, bytes);
      }
    });
  }
}

/// The server's side of one client's benchmark.
class client_run {
public:
  client_run(shard home, std::size_t size, bool verify)
      : home_{std::move(home)}, payloads_{size, verify}, pool_{buffers_for(size), size} {
    pool_.fill();
  }

  void handle_ping(message ping) {
    reply(ping.endpoint(), bench::pong, payloads_.current());
    handle_data(ping);
  }

  void handle_data(message data) {
    ++received_;
    wrong_ += payloads_.matches(data.bytes()) ? 0U : 1U;
    payloads_.advance();
    if (out_of_buffers_) {
      out_of_buffers_ = false;
      // This message's buffer is free only after its handler.
      std::ignore = home_.post([client = data.endpoint()] { client.resume_delivery(); });
    }
  }

  void handle_ask(message ask) {
    tally_ = encode<2>({received_, wrong_});
    reply(ask.endpoint(), bench::tally, tally_);
  }

  [[nodiscard]] result<receive_buffer> supply(std::size_t size) {
    auto buffer = pool_.supply(size);
    out_of_buffers_ = out_of_buffers_ || !buffer;
    return buffer;
  }

private:
  /// More than weft asks for at once, unless that would take too much memory.
  static std::size_t buffers_for(std::size_t size) noexcept {
    constexpr std::size_t budget_bytes = std::size_t{256} << 20U;
    return std::clamp<std::size_t>(budget_bytes / std::max<std::size_t>(size, 1), 1, 10);
  }

  shard home_;
  payload_sequence payloads_;
  buffer_pool pool_;
  bool out_of_buffers_ = false;
  std::uint64_t received_ = 0;
  std::uint64_t wrong_ = 0;
  std::array<std::byte, 16> tally_{};
};

class bench_server {
public:
  void serve(const domain& service, const shard& home) {
    service.on_message(bench::start, [this, home](message start) { handle_start(home, start); });
    service.on_message(bench::ping, dispatch<&client_run::handle_ping>, supply);
    service.on_message(bench::data, dispatch<&client_run::handle_data>, supply);
    service.on_message(bench::ask, dispatch<&client_run::handle_ask>);
    service.on_event([this](const endpoint_event& event) {
      if (event.kind == event_kind::closed) {
        runs_.erase(run_of(event.endpoint));
        event.endpoint.set_context(nullptr);
      }
    });
  }

  [[nodiscard]] bool idle() const noexcept { return runs_.empty(); }

private:
  static client_run* run_of(const endpoint& client) noexcept {
    return static_cast<client_run*>(client.context());
  }

  template <void (client_run::*Handler)(message)>
  static void dispatch(message incoming) {
    if (auto* const run = run_of(incoming.endpoint())) {
      (run->*Handler)(incoming);
    } else {
      incoming.endpoint().close();
    }
  }

  static result<receive_buffer> supply(const endpoint& client, std::size_t size) {
    auto* const run = run_of(client);
    return run != nullptr ? run->supply(size) : tl::unexpected{error{errc::refused}};
  }

  void handle_start(const shard& home, message start) {
    const auto plan = decode<2>(start.bytes());
    if (!plan || plan->front() > bench::max_size_bytes || run_of(start.endpoint()) != nullptr) {
      start.endpoint().close();
      return;
    }
    auto owner = std::make_unique<client_run>(home, plan->front(), plan->back() != 0);
    auto* const run = owner.get();
    runs_.emplace(run, std::move(owner));
    start.endpoint().set_context(run);
    run->handle_ask(start);
  }

  std::map<const client_run*, std::unique_ptr<client_run>> runs_;
};

} // namespace

void run(const bench_server_command& request) {
  const auto signals = stop_signals{};
  // These outlive the runtime, which runs handlers while it is destroyed.
  auto server = bench_server{};
  bool stopping = false;

  auto options = request.node;
  options.threads = threading::host_turned;
  const auto node = start_node(options);
  const auto home = node.shard();
  const auto service = value_or_throw(node.open_domain({.name = bench::domain_name}));
  server.serve(service, home);
  listen_and_announce(service, request.address);

  const auto on_stop = std::stop_callback{
      signals.token(), [&] { std::ignore = home.post([&stopping] { stopping = true; }); }};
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
