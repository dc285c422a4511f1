#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "transport/environment.hpp"
#include "transport/shm/shm_port.hpp"
#include "transport/tcp/socket_network.hpp"
#include "transport/tcp/stream_port.hpp"
#include "transport/verbs/device_set.hpp"
#include "transport/verbs/rdma_report.hpp"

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
    // Not by std::random_device: conda's libstdc++ is built without this source.
    std::uint64_t drawn = 0;
    if (::getentropy(&drawn, sizeof drawn) != 0) {
      throw std::system_error{errno, std::system_category(), "getentropy"};
    }
    return drawn;
  }

private:
  std::unique_ptr<network> network_ = make_socket_network();
};

} // namespace

std::shared_ptr<environment> make_system_environment() {
  return std::make_shared<system_environment>();
}

} // namespace detail

std::vector<transport_report> probe_transports() {
  return probe_transports({});
}

std::vector<transport_report> probe_transports(const runtime_options& options) {
  const auto verbs = detail::probe_rdma(options);
  auto datagrams = verbs;
  datagrams.kind = transport::ud;
  return {detail::probe_shm(), verbs, datagrams, {.kind = transport::tcp, .usable = true}};
}

} // namespace weft
