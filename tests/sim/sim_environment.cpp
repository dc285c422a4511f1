#include "sim/sim_environment.hpp"
#include "base/exhaustion.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/failure.hpp"
#include "sim/sim_channel.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/shm/shm_port.hpp"
#include "transport/tcp/stream_port.hpp"

namespace weft::sim {

using namespace detail;

bool sim_reactor::is_ready() const {
  return woken_ || alarm_ <= now() || std::ranges::any_of(watches_, [&](const auto& entry) {
           return world_->is_ready(entry.first, entry.second.events);
         });
}

void sim_reactor::watch(io_handle handle, interest events, io_watcher& watcher) {
  const auto outside = detail::host_section{};
  watches_.insert_or_assign(handle, watched{events, &watcher});
}

bool sim_reactor::dispatch() {
  woken_ = false;
  alarm_ = never;
  auto ready = std::vector<io_handle>{};
  for (const auto& [handle, entry] : watches_) {
    if (world_->is_ready(handle, entry.events)) {
      ready.push_back(handle);
      std::swap(ready.back(), ready[world_->below(ready.size())]);
    }
  }
  for (const auto handle : ready) {
    if (const auto entry = watches_.find(handle); entry != watches_.end()) {
      entry->second.watcher->on_ready();
    }
  }
  return !ready.empty();
}

void sim_reactor::sleep() {
  if (!is_ready()) {
    world_->advance_to(std::min(alarm_, world_->next_arrival()));
  }
}

namespace {

failure injected() {
  return fail(errc::system_error, "a set-up step was made to fail");
}

class fabric_setup final : public link_setup {
public:
  fabric_setup(world& home, node_index node, const link_request& request,
               std::shared_ptr<stream_input> input)
      : world_{&home}, node_{node}, request_{request}, input_{std::move(input)} {
    if (request.side == role::dialler) {
      std::tie(wire_, ticket_) = home.open_fabric(node);
    }
  }

  [[nodiscard]] std::string describe() const override { return std::to_string(ticket_); }
  [[nodiscard]] std::optional<io_handle> handle() const override { return wire_->handle(); }

  result<> join(std::string_view description) override {
    if (world_->fails("join")) {
      return injected();
    }
    if (request_.side == role::dialler) {
      return send_probe();
    }
    wire_ = world_->claim(std::stoull(std::string{description}), node_);
    return wire_ ? result<>{} : fail(errc::link_lost, "the dialler has gone");
  }

  result<bool> advance() override {
    auto probe = std::array<std::byte, 1>{};
    return wire_->read(std::array{mutable_bytes{probe}}).and_then([&](std::size_t size) {
      const bool echo = size != 0 && request_.side == role::acceptor;
      probed_ = size != 0;
      return (echo ? send_probe() : result<>{}).map([&] { return probed_; });
    });
  }

  result<mapping> commit(std::string_view /*chosen*/) override {
    if (!probed_ || world_->fails("commit")) {
      return injected();
    }
    return map_private(frame_log::memory_bytes(request_.window_bytes));
  }

  std::unique_ptr<detail::link> start(std::unique_ptr<stream> /*connection*/,
                                      const link_context& context) override {
    return make_stream_link(std::move(wire_), input_, context);
  }

private:
  result<> send_probe() {
    return wire_->write(std::array{bytes_of('?')}).map([](std::size_t /*one*/) {});
  }

  world* world_;
  node_index node_;
  link_request request_;
  std::shared_ptr<stream_input> input_;
  std::unique_ptr<stream> wire_;
  std::uint64_t ticket_ = 0;
  bool probed_ = false;
};

class fabric_nic final : public link_source {
public:
  fabric_nic(world& home, node_index node, transport kind)
      : world_{&home}, node_{node}, kind_{kind} {}

  void serve(nic_host& host) override { events_ = &host.events(); }

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    if (world_->fails("open")) {
      return injected();
    }
    if (kind_ == transport::ud) {
      return make_datagram_setup(make_channel(*world_, node_, request.side, *events_), request);
    }
    return std::make_unique<fabric_setup>(*world_, node_, request, input_);
  }

private:
  world* world_;
  node_index node_;
  transport kind_;
  reactor* events_ = nullptr;
  std::shared_ptr<stream_input> input_ = std::make_shared<stream_input>();
};

class fabric_port final : public port {
public:
  fabric_port(world& home, node_index node, transport kind) noexcept
      : world_{&home}, node_{node}, kind_{kind} {}

  [[nodiscard]] transport kind() const noexcept override { return kind_; }

  result<std::unique_ptr<link_source>> open_nic(const domain_memory& /*memory*/) override {
    if (world_->fails("NIC")) {
      return injected();
    }
    return std::make_unique<fabric_nic>(*world_, node_, kind_);
  }

private:
  world* world_;
  node_index node_;
  transport kind_;
};

class sim_environment final : public environment, network {
public:
  sim_environment(world& home, node_index node) noexcept : world_{&home}, node_{node} {}

  result<std::unique_ptr<reactor>> make_reactor() override {
    if (world_->fails("shard")) {
      return injected();
    }
    return std::make_unique<sim_reactor>(*world_);
  }

  result<std::unique_ptr<watch_queue>> open_watch_queue() override {
    return fail(errc::unsupported);
  }

  network& net() override { return *this; }
  std::uint64_t random() override { return world_->random(); }

  port_survey open_ports(const runtime_options& options) override {
    auto survey = port_survey{};
    for (const auto kind : options.transports) {
      survey.ports.push_back(kind == transport::shm ? make_shm_port()
                             : kind == transport::tcp
                                 ? make_stream_port(kind)
                                 : std::make_shared<fabric_port>(*world_, node_, kind));
    }
    return survey;
  }

  resolution resolve(const address& where) override { return std::vector{where}; }

  void resolve_later(const address& where, bool /*stalled_before*/,
                     std::function<void(resolution)> done) override {
    done(world_->fails("resolve") ? injected() : resolve(where));
  }

  result<std::unique_ptr<listener>> listen(const address& /*numeric*/) override {
    return world_->listen(node_);
  }

  result<std::unique_ptr<stream>> dial(const address& numeric) override {
    if (world_->fails("dial")) {
      return injected();
    }
    return world_->dial(node_, numeric.port - 1U);
  }

private:
  world* world_;
  node_index node_;
};

} // namespace

std::shared_ptr<environment> make_environment(world& home, node_index node) {
  return std::make_shared<sim_environment>(home, node);
}

} // namespace weft::sim
