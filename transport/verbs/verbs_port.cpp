#include "transport/verbs/verbs_port.hpp"

#include "base/failure.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace weft::detail {
namespace {

/// Connected queue pairs prove nothing: a wrong route or MTU shows only in traffic. So the link is
/// ready when a full packet has gone to the acceptor and come back.
class verbs_setup final : public link_setup {
public:
  verbs_setup(role side, std::unique_ptr<queue_pair> pair, domain_memory memory) noexcept
      : side_{side}, pair_{std::move(pair)}, memory_{std::move(memory)} {}

  [[nodiscard]] std::string describe() const override { return pack(pair_->describe()); }
  [[nodiscard]] std::optional<io_handle> handle() const override { return pair_->handle(); }

  result<> join(std::string_view description) override {
    const auto peer = unpack<queue_pair_description>(description);
    if (!peer) {
      return fail(errc::protocol_error, "the peer's description of its queue pair is cut short");
    }
    return pair_->connect(*peer).and_then(
        [&] { return side_ == role::dialler ? send_probe() : result<>{}; });
  }

  result<bool> advance() override {
    pair_->acknowledge();
    auto step = pair_->arm();
    while (step && !probed_) {
      const auto next = pair_->next_event();
      if (!next || !next->has_value()) {
        return next.map([](const auto& /*nothing*/) { return false; });
      }
      if ((*next)->what == queue_pair::event::type::received) {
        step = take_probe(**next);
      }
    }
    return step.map([] { return true; });
  }

  result<mapping> commit() override {
    if (!probed_) {
      return fail(errc::protocol_error, "the peer committed to an RDMA link that it never probed");
    }
    return pair_->log_memory();
  }

  std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                              const link_context& context) override {
    return make_verbs_link(std::move(pair_), std::move(connection), memory_, context);
  }

private:
  result<> send_probe() {
    return pair_->send(packet_kind::probe, {},
                       {pair_->log_memory().get(), queue_pair::packet_bytes});
  }

  result<> take_probe(const queue_pair::event& first) {
    if (first.kind != packet_kind::probe || first.packet.size() != queue_pair::packet_bytes) {
      return fail(errc::protocol_error, "the peer's first RDMA packet was not a probe");
    }
    probed_ = true;
    return pair_->recycle().and_then(
        [&] { return side_ == role::acceptor ? send_probe() : result<>{}; });
  }

  role side_;
  std::unique_ptr<queue_pair> pair_;
  domain_memory memory_;
  bool probed_ = false;
};

class verbs_nic final : public link_source {
public:
  verbs_nic(std::shared_ptr<device> owner, std::uint8_t number, domain_memory memory) noexcept
      : device_{std::move(owner)}, number_{number}, memory_{std::move(memory)} {}

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    return device_->find_route(number_, request.local)
        .and_then([&](const route& way) {
          return queue_pair::create(device_, way, frame_log::memory_bytes(request.window_bytes));
        })
        .map([&](std::unique_ptr<queue_pair> pair) -> std::unique_ptr<link_setup> {
          return std::make_unique<verbs_setup>(request.side, std::move(pair), memory_);
        });
  }

private:
  std::shared_ptr<device> device_;
  std::uint8_t number_;
  domain_memory memory_;
};

class verbs_port final : public port {
public:
  verbs_port(std::shared_ptr<device> owner, std::uint8_t number) noexcept
      : device_{std::move(owner)}, number_{number} {}

  [[nodiscard]] transport kind() const noexcept override { return transport::verbs; }
  [[nodiscard]] std::string name() const override { return device_->port_name(number_); }

  [[nodiscard]] result<> serves(const address& local) const override {
    return device_->find_route(number_, local).map([](const route& /*way*/) {});
  }

  result<std::unique_ptr<link_source>> open_nic(const domain_memory& memory) override {
    return std::make_unique<verbs_nic>(device_, number_, memory);
  }

  [[nodiscard]] std::shared_ptr<pinner> pinning_device() const override { return device_; }

private:
  std::shared_ptr<device> device_;
  std::uint8_t number_;
};

} // namespace

result<std::vector<std::shared_ptr<port>>> open_verbs_ports() {
  return device::open_all().map([](const std::vector<std::shared_ptr<device>>& devices) {
    auto ports = std::vector<std::shared_ptr<port>>{};
    for (const auto& owner : devices) {
      for (unsigned number = 1; number <= owner->limits().phys_port_cnt; ++number) {
        ports.push_back(std::make_shared<verbs_port>(owner, static_cast<std::uint8_t>(number)));
      }
    }
    return ports;
  });
}

transport_report probe_verbs() {
  auto report = transport_report{.kind = transport::verbs};
  const auto ports = open_verbs_ports();
  if (!ports) {
    report.reason = ports.error().message();
    report.remedy =
        "load the card's driver, install ibverbs-providers and give this user /dev/infiniband; "
        "without a card, `rdma link add rxe0 type rxe netdev NAME` makes a Soft-RoCE device";
    return report;
  }
  report.usable = true;
  for (const auto& each : *ports) {
    report.devices.push_back(each->name());
  }
  return report;
}

} // namespace weft::detail
