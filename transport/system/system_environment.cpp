#include <algorithm>
#include <mutex>
#include <random>

#include "transport/environment.hpp"
#include "transport/shm/shm_port.hpp"
#include "transport/tcp/socket_network.hpp"
#include "transport/tcp/stream_port.hpp"
#include "transport/verbs/device_set.hpp"

namespace weft {
namespace detail {
namespace {

error obstacle_in(const transport_report& report) {
  return {errc::transport_unavailable, report.reason + "; " + report.remedy};
}

class system_environment final : public environment {
public:
  result<std::unique_ptr<reactor>> make_reactor() override { return make_epoll_reactor(); }

  network& net() override { return *network_; }

  port_survey open_ports(const runtime_options& options) override {
    auto found = open_rdma_ports(options);
    if (std::ranges::count(options.transports, transport::tcp) != 0) {
      found.ports.push_back(make_stream_port(transport::tcp));
    }
    if (std::ranges::count(options.transports, transport::shm) != 0) {
      if (const auto report = probe_shm(); report.usable) {
        found.ports.push_back(make_shm_port());
      } else {
        found.unusable.emplace(transport::shm, obstacle_in(report));
      }
    }
    return found;
  }

  result<std::unique_ptr<watch_queue>> open_watch_queue() override {
    return detail::open_watch_queue();
  }

  std::uint64_t random() override {
    const auto lock = std::scoped_lock{mutex_};
    return std::uniform_int_distribution<std::uint64_t>{}(entropy_);
  }

private:
  std::unique_ptr<network> network_ = make_socket_network();
  std::mutex mutex_;
  std::random_device entropy_{"getentropy"};
};

} // namespace

std::shared_ptr<environment> make_system_environment() {
  return std::make_shared<system_environment>();
}

} // namespace detail

std::vector<transport_report> probe_transports() {
  const auto verbs = detail::probe_rdma();
  auto datagrams = verbs;
  datagrams.kind = transport::ud;
  return {detail::probe_shm(), verbs, datagrams, {.kind = transport::tcp, .usable = true}};
}

} // namespace weft
