#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <cerrno>
#include <span>
#include <system_error>
#include <vector>

#include "base/descriptor.hpp"
#include "base/failure.hpp"
#include "transport/reactor.hpp"

namespace weft::detail {
namespace {

/// An eventfd or timerfd, which stays readable until it is read.
struct bell final : io_watcher {
  explicit bell(descriptor opened) : file{std::move(opened)} {
    if (!file) {
      throw std::system_error{errno, std::generic_category(), "eventfd or timerfd_create"};
    }
  }

  void on_ready() override {
    auto count = eventfd_t{};
    ::eventfd_read(file.get(), &count);
    rung = true;
  }

  descriptor file;
  bool rung = false;
};

class epoll_reactor final : public reactor {
public:
  explicit epoll_reactor(detail::descriptor epoll) : epoll_{std::move(epoll)} {
    watch(io_handle{waker_.file.get()}, interest::read, waker_);
    watch(io_handle{alarm_.file.get()}, interest::read, alarm_);
  }

  [[nodiscard]] time_point now() const noexcept override {
    return std::chrono::steady_clock::now();
  }

  void watch(io_handle handle, interest events, io_watcher& watcher) override {
    const auto number = static_cast<int>(handle);
    const auto index = static_cast<std::size_t>(number);
    watchers_.resize(std::max(watchers_.size(), index + 1));
    auto event = epoll_event{events == interest::read ? EPOLLIN : EPOLLIN | EPOLLOUT, {}};
    event.data.fd = number;
    const int change = watchers_[index] == nullptr ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (::epoll_ctl(epoll_.get(), change, number, &event) != 0) {
      throw std::system_error{errno, std::generic_category(), "epoll_ctl"};
    }
    watchers_[index] = &watcher;
  }

  void unwatch(io_handle handle) noexcept override {
    watchers_[static_cast<std::size_t>(handle)] = nullptr;
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, static_cast<int>(handle), nullptr);
  }

  bool dispatch() override {
    const int count = ::epoll_wait(epoll_.get(), events_.data(), max_events, 0);
    auto any = false;
    for (const auto& event :
         std::span{events_}.first(static_cast<std::size_t>(std::max(count, 0)))) {
      // Looked up only now, since an earlier watcher may have removed this one.
      if (auto* watcher = watchers_[static_cast<std::size_t>(event.data.fd)]) {
        any = any || (watcher != &waker_ && watcher != &alarm_);
        watcher->on_ready();
      }
    }
    return any;
  }

  void set_alarm(time_point deadline) override {
    if (!std::exchange(alarm_.rung, false) && deadline == alarm_at_) {
      return;
    }
    alarm_at_ = deadline;
    auto setting = itimerspec{}; // All zero disarms it.
    if (deadline != never) {
      const auto since_boot = std::max(deadline.time_since_epoch(), duration{1});
      setting.it_value = {since_boot / std::chrono::seconds{1},
                          (since_boot % std::chrono::seconds{1}).count()};
    }
    ::timerfd_settime(alarm_.file.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  void wake() noexcept override { ::eventfd_write(waker_.file.get(), 1); }

  void sleep() override {
    auto ready = pollfd{epoll_.get(), POLLIN, 0};
    ::poll(&ready, 1, -1);
  }

  [[nodiscard]] int descriptor() const noexcept override { return epoll_.get(); }

  void close() noexcept override {
    epoll_ = {};
    waker_.file = {};
    alarm_.file = {};
  }

private:
  static constexpr int max_events = 64;

  detail::descriptor epoll_;
  bell waker_{detail::descriptor::open(::eventfd, 0U, EFD_CLOEXEC | EFD_NONBLOCK)};
  bell alarm_{
      detail::descriptor::open(::timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  time_point alarm_at_ = never;
  std::vector<io_watcher*> watchers_; ///< By descriptor.
  std::array<epoll_event, max_events> events_{};
};

} // namespace

result<std::unique_ptr<reactor>> make_epoll_reactor() {
  auto epoll = descriptor::open(::epoll_create1, EPOLL_CLOEXEC);
  if (!epoll) {
    return fail_system(errc::system_error, "epoll_create1", errno);
  }
  try {
    return std::make_unique<epoll_reactor>(std::move(epoll));
  } catch (const std::system_error&) {
    return failure{current_exception_error(errc::system_error)};
  }
}

} // namespace weft::detail
