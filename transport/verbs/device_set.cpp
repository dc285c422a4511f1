#include "transport/verbs/device_set.hpp"

#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "transport/verbs/rdma_port.hpp"
#include "transport/verbs/rdma_report.hpp"

namespace weft::detail {
namespace {

// A container gets no uevents, and a new device's node may appear a moment after its uevent.
constexpr auto rescan_interval = timespec{2, 0};

/// Opens the devices that a domain may use, and follows them as they change, go and come.
///
/// A removal may raise no verbs event at all, and blocks until every user has closed the device.
/// So the list of devices is read again at each of the kernel's uevents, and now and then.
class device_set final : public port_monitor {
public:
  explicit device_set(const runtime_options& options)
      : options_{.window_bytes = options.window_bytes, .rdma = options.rdma},
        allowed_{options.devices},
        denied_{options.denied_devices} {
    std::ranges::copy_if(options.transports, std::back_inserter(kinds_), [](transport kind) {
      return kind == transport::verbs || kind == transport::ud;
    });
  }

  [[nodiscard]] const std::vector<transport>& kinds() const noexcept { return kinds_; }

  /// Why the last scan gave no port.
  [[nodiscard]] const std::string& obstacle() const noexcept { return obstacle_; }

  [[nodiscard]] io_handle handle() const noexcept override { return io_handle{epoll_.get()}; }

  [[nodiscard]] result<> start() {
    epoll_ = descriptor{::epoll_create1(EPOLL_CLOEXEC)};
    timer_ = descriptor{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    const auto period = itimerspec{rescan_interval, rescan_interval};
    if (!epoll_ || !timer_ || ::timerfd_settime(timer_.get(), 0, &period, nullptr) != 0 ||
        !watch(timer_.get())) {
      return fail_system(errc::transport_unavailable, "watching for RDMA devices", errno);
    }
    uevents_ = descriptor{
        ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT)};
    const auto from_the_kernel = sockaddr_nl{AF_NETLINK, 0, 0, 1};
    if (::bind(uevents_.get(), reinterpret_cast<const sockaddr*>(&from_the_kernel),
               sizeof from_the_kernel) != 0 ||
        !watch(uevents_.get())) {
      uevents_ = {}; // A sandbox may forbid it, and the timer then finds the same later.
    }
    return {};
  }

  [[nodiscard]] std::vector<port_news> read() override {
    auto news = std::vector<port_news>{};
    for (const auto& each : devices_) {
      read_events(*each, news);
    }
    std::uint64_t ticks = 0;
    auto changed = ::read(timer_.get(), &ticks, sizeof ticks) > 0 ||
                   std::ranges::any_of(devices_, &device::is_gone);
    auto text = std::array<char, 2048>{};
    for (ssize_t size = 0; (size = ::recv(uevents_.get(), text.data(), text.size(), 0)) > 0;) {
      changed = changed || std::string_view{text.data(), static_cast<std::size_t>(size)}.find(
                               "SUBSYSTEM=infiniband") != std::string_view::npos;
    }
    if (changed) {
      scan(news);
    }
    return news;
  }

  void scan(std::vector<port_news>& news) {
    const auto listed = device_list{};
    std::erase_if(devices_, [&](const std::shared_ptr<device>& each) {
      if (!each->is_gone() && std::ranges::count(listed.devices(), each->context()->device) != 0) {
        return false;
      }
      each->mark_gone();
      ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, each->context()->async_fd, nullptr);
      tell(*each, 0, {port_event::type::removed}, news);
      return true;
    });
    auto fresh = std::vector(listed.devices().begin(), listed.devices().end());
    std::ranges::sort(
        fresh, {}, [](ibv_device* each) { return std::string_view{::ibv_get_device_name(each)}; });
    obstacle_ =
        fresh.empty()
            ? fmt::format("this machine has no RDMA device; {}", no_device_remedy)
            : fmt::format(
                  "the devices that are allowed ({}) and not denied ({}) leave no RDMA port; `weft "
                  "info` lists them",
                  allowed_.empty() ? "all" : escaped(fmt::format("{}", fmt::join(allowed_, ","))),
                  denied_.empty() ? "none" : escaped(fmt::format("{}", fmt::join(denied_, ","))));
    for (auto* each : fresh) {
      if (may_open(::ibv_get_device_name(each)) &&
          std::ranges::count(devices_, each,
                             [](const auto& open) { return open->context()->device; }) == 0) {
        add(each, news);
      }
    }
  }

private:
  [[nodiscard]] bool watch(int file) const noexcept {
    auto wanted = epoll_event{EPOLLIN, {}};
    return ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, file, &wanted) == 0;
  }

  [[nodiscard]] bool may_open(const std::string& name) const {
    const auto is_in_it = [&](const std::string& listed) {
      return listed.substr(0, listed.find(':')) == name;
    };
    return (allowed_.empty() || std::ranges::any_of(allowed_, is_in_it)) &&
           std::ranges::count(denied_, name) == 0;
  }

  [[nodiscard]] bool may_use(const std::string& port_name) const {
    const auto names_it = [&](const std::string& listed) {
      return port_name == listed || port_name.starts_with(listed + ':');
    };
    return (allowed_.empty() || std::ranges::any_of(allowed_, names_it)) &&
           std::ranges::none_of(denied_, names_it);
  }

  void add(ibv_device* listed, std::vector<port_news>& news) {
    if (const auto other = foreign_protocol_of(*listed)) {
      obstacle_ = fmt::format("the RDMA device {} speaks {}, and weft speaks InfiniBand and RoCE",
                              ::ibv_get_device_name(listed), *other);
      return;
    }
    const auto opened = device::open(listed, options_);
    if (!opened || !watch((*opened)->context()->async_fd)) {
      obstacle_ =
          fmt::format("{}; {}", opened ? "its events cannot be watched" : opened.error().message(),
                      no_device_remedy);
      return;
    }
    const auto& added = devices_.emplace_back(*opened);
    for (unsigned count = 1; count <= added->limits().phys_port_cnt; ++count) {
      const auto number = static_cast<std::uint8_t>(count);
      const auto name = added->port_name(number);
      told_[name] = added->port(number);
      for (const auto kind : may_use(name) ? kinds_ : std::vector<transport>{}) {
        auto& known = ports_[{name, kind}];
        known = known ? known : std::make_shared<rdma_port>(kind, name, number);
        known->set_owner(added);
      }
    }
    tell(*added, 0, {port_event::type::up}, news);
  }

  /// Port 0 stands for all of the device's.
  void tell(device& source, int number, port_event event, std::vector<port_news>& news) {
    for (const auto& [name, each] : ports_) {
      if (each->owner().get() == &source && (number == 0 || each->number() == number)) {
        news.push_back({each, event, each->pinning_device()});
        if (event.what == port_event::type::removed) {
          each->set_owner(nullptr);
        }
      }
    }
  }

  void tell_of_port(device& source, int number, port_event::type what,
                    std::vector<port_news>& news) {
    const auto port = static_cast<std::uint8_t>(number);
    source.forget_port(port);
    const auto now = source.port(port);
    const auto before = std::exchange(told_[source.port_name(port)], now);
    // Each container on the card changes the table, and most changes are not this one's affair.
    if (what != port_event::type::addresses_changed || !before || !now->has_addresses_of(*before)) {
      tell(source, number, {what}, news);
    }
  }

  void read_events(device& source, std::vector<port_news>& news) {
    using type = port_event::type;
    for (auto event = ibv_async_event{}; ::ibv_get_async_event(source.context(), &event) == 0;
         ::ibv_ack_async_event(&event)) {
      switch (event.event_type) {
        case IBV_EVENT_PORT_ACTIVE:
          tell_of_port(source, event.element.port_num, type::up, news);
          break;
        case IBV_EVENT_PORT_ERR:
          tell_of_port(source, event.element.port_num, type::down, news);
          break;
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
          tell_of_port(source, event.element.port_num, type::addresses_changed, news);
          break;
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
          tell(source, 0, {type::queue_pair_failed, event.element.qp->qp_num}, news);
          break;
        case IBV_EVENT_CQ_ERR:
        case IBV_EVENT_SRQ_ERR: tell(source, 0, {type::down}, news); break;
        case IBV_EVENT_DEVICE_FATAL:
          source.mark_gone();
          break; // It is opened anew if it is still listed.
        default: break;
      }
    }
    if (errno == EIO) { // The kernel has taken the device away from this process.
      source.mark_gone();
    }
  }

  runtime_options options_; ///< Only those that a device reads.
  std::vector<std::string> allowed_;
  std::vector<std::string> denied_;
  std::vector<transport> kinds_;
  descriptor epoll_;
  descriptor timer_;
  descriptor uevents_;
  std::vector<std::shared_ptr<device>> devices_;
  std::map<std::pair<std::string, transport>, std::shared_ptr<rdma_port>> ports_;
  std::map<std::string, std::shared_ptr<const port_state>> told_; ///< At each port's last news.
  std::string obstacle_;
};

} // namespace

port_survey open_rdma_ports(const runtime_options& options) {
  auto survey = port_survey{};
  auto devices = std::make_unique<device_set>(options);
  if (devices->kinds().empty()) {
    return survey;
  }
  auto news = std::vector<port_news>{};
  const auto started = devices->start().map([&] { devices->scan(news); });
  for (const auto& each : news) {
    survey.ports.push_back(each.source);
  }
  for (const auto kind : survey.ports.empty() ? devices->kinds() : std::vector<transport>{}) {
    survey.unusable.emplace(
        kind, started ? error{errc::transport_unavailable, devices->obstacle()} : started.error());
  }
  survey.monitor = started ? std::move(devices) : nullptr;
  return survey;
}

} // namespace weft::detail
