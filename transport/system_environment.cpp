#include <mutex>
#include <random>

#include "base/failure.hpp"
#include "transport/environment.hpp"
#include "transport/shm/shm_port.hpp"
#include "transport/tcp/socket_network.hpp"
#include "transport/tcp/stream_port.hpp"
#include "transport/verbs/verbs_port.hpp"

namespace weft {
namespace detail {
namespace {

transport_report probe(transport kind) {
  switch (kind) {
    case transport::shm: return probe_shm();
    case transport::verbs: return probe_verbs();
    default: return {.kind = kind, .usable = true};
  }
}

class system_environment final : public environment {
public:
  result<std::unique_ptr<reactor>> make_reactor() override { return make_epoll_reactor(); }

  network& net() override { return *network_; }

  result<std::vector<std::shared_ptr<port>>> open_ports(transport kind,
                                                        const runtime_options& options) override {
    if (const auto report = probe(kind); !report.usable) {
      return fail(errc::transport_unavailable, report.reason + "; " + report.remedy);
    }
    if (kind == transport::verbs) {
      return open_verbs_ports();
    }
    return std::vector{kind == transport::shm ? make_shm_port(options.cross_process_copy)
                                              : make_stream_port(kind)};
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
  return {detail::probe(transport::shm), detail::probe(transport::verbs),
          detail::probe(transport::tcp)};
}

} // namespace weft
