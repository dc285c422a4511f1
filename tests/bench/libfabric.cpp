// Measures libfabric as `weft bench` measures weft, between two processes on loopback, since its
// own fi_pingpong cannot stream. It prints the nanoseconds of half a round trip, or messages a
// second.

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "process_pair.hpp"

namespace {

using weft::bench::process_pair;

/// Messages between acknowledgements, as in libfabric's own bandwidth tests.
constexpr std::size_t window = 64;

void check(ssize_t status, const char* call) {
  if (status < 0) {
    throw std::runtime_error{fmt::format("{}: {}", call, fi_strerror(static_cast<int>(-status)))};
  }
}

/// A reliable-datagram endpoint that has met its peer.
class fabric_end {
public:
  fabric_end(const std::string& provider, const process_pair& processes, std::size_t size)
      : source_(size + 1, std::byte{1}), target_(size + 1) {
    auto* hints = fi_allocinfo();
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = ::strdup(provider.c_str());
    const bool local = provider == "shm";
    check(fi_getinfo(FI_VERSION(1, 17), local ? nullptr : "127.0.0.1", nullptr,
                     local ? 0 : FI_SOURCE, hints, &info_),
          "fi_getinfo");
    fi_freeinfo(hints);
    auto queue = fi_cq_attr{};
    queue.format = FI_CQ_FORMAT_CONTEXT;
    auto table = fi_av_attr{};
    check(fi_fabric(info_->fabric_attr, &fabric_, nullptr), "fi_fabric");
    check(fi_domain(fabric_, info_, &domain_, nullptr), "fi_domain");
    check(fi_cq_open(domain_, &queue, &queue_, nullptr), "fi_cq_open");
    check(fi_av_open(domain_, &table, &table_, nullptr), "fi_av_open");
    check(fi_endpoint(domain_, info_, &endpoint_, nullptr), "fi_endpoint");
    check(fi_ep_bind(endpoint_, &queue_->fid, FI_SEND | FI_RECV), "fi_ep_bind");
    check(fi_ep_bind(endpoint_, &table_->fid, 0), "fi_ep_bind");
    check(fi_enable(endpoint_), "fi_enable");
    meet(processes);
  }
  fabric_end(const fabric_end&) = delete;
  fabric_end& operator=(const fabric_end&) = delete;

  ~fabric_end() {
    for (auto* each : {&endpoint_->fid, &table_->fid, &queue_->fid, &domain_->fid, &fabric_->fid}) {
      fi_close(each);
    }
    fi_freeinfo(info_);
  }

  void send(std::size_t size) {
    if (size <= info_->tx_attr->inject_size) {
      insist([&] { return fi_inject(endpoint_, source_.data(), size, peer_); });
    } else {
      insist([&] { return fi_send(endpoint_, source_.data(), size, nullptr, peer_, nullptr); });
      ++started_;
    }
  }

  void receive() {
    insist([&] {
      return fi_recv(endpoint_, target_.data(), target_.size(), nullptr, FI_ADDR_UNSPEC, nullptr);
    });
    ++started_;
  }

  void finish_all() {
    while (finished_ < started_) {
      progress();
    }
  }

private:
  void meet(const process_pair& processes) {
    auto name = std::array<char, 256>{};
    auto size = name.size();
    check(fi_getname(&endpoint_->fid, name.data(), &size), "fi_getname");
    const auto theirs = processes.swap({name.data(), name.size()});
    check(fi_av_insert(table_, theirs.data(), 1, &peer_, 0, nullptr), "fi_av_insert");
  }

  void progress() {
    auto entries = std::array<fi_cq_entry, 16>{};
    if (const auto count = fi_cq_read(queue_, entries.data(), entries.size());
        count != -FI_EAGAIN) {
      check(count, "fi_cq_read");
      finished_ += static_cast<std::size_t>(count);
    }
  }

  template <class Start>
  void insist(const Start& start) {
    auto status = start();
    for (; status == -FI_EAGAIN; status = start()) {
      progress();
    }
    check(status, "starting an operation");
  }

  std::vector<std::byte> source_;
  std::vector<std::byte> target_;
  fi_info* info_ = nullptr;
  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
  fid_cq* queue_ = nullptr;
  fid_av* table_ = nullptr;
  fid_ep* endpoint_ = nullptr;
  fi_addr_t peer_ = 0;
  std::size_t started_ = 0;
  std::size_t finished_ = 0;
};

struct plan {
  bool stream = false;
  std::size_t size = 0;
};

/// The client sends a burst, and the server answers it. A ping-pong's burst is one message.
void exchange(fabric_end& end, bool is_client, const plan& test, std::size_t count) {
  while (count > 0) {
    const auto burst = std::min(count, test.stream ? window : 1);
    for (std::size_t index = 0; index < burst; ++index) {
      is_client ? end.send(test.size) : end.receive();
    }
    if (is_client) {
      end.receive();
    }
    end.finish_all();
    if (!is_client) {
      end.send(test.stream ? 1 : test.size);
    }
    count -= burst;
  }
  end.finish_all();
}

} // namespace

int main(int argc, char** argv) try {
  const auto arguments = weft::bench::arguments_of(
      argc, argv, 6, "PROVIDER latency|stream SIZE COUNT SERVER_CORE CLIENT_CORE");
  const auto test = plan{arguments[2] == "stream", std::stoul(arguments[3])};
  const auto processes = process_pair{arguments[5], arguments[6]};
  auto end = fabric_end{arguments[1], processes, test.size};
  const auto each_s = weft::bench::seconds_each(std::stoul(arguments[4]), [&](std::size_t count) {
    exchange(end, processes.is_client(), test, count);
  });
  if (processes.is_client()) {
    fmt::print("{}\n", test.stream ? 1 / each_s : each_s / 2 * 1e9);
    end.send(1);
    processes.await_server();
  } else { // Its last answer moves only while it is polled.
    end.receive();
    end.finish_all();
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_libfabric: {}\n", failure.what());
  return 1;
}
