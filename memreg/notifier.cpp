#include "memreg/notifier.hpp"

#include <poll.h>
#include <pthread.h>

#include <array>
#include <utility>

#include "base/failure.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

// So that threads which unmap without end do not keep the mutex from everyone else.
constexpr int max_events_per_lock = 64;

struct process_notifier {
  std::mutex mutex;
  std::weak_ptr<notifier> current;
};

} // namespace

result<std::shared_ptr<notifier>> notifier::shared() {
  auto& process = per_process<process_notifier>();
  const auto lock = std::scoped_lock{process.mutex};
  if (auto running = process.current.lock()) {
    return running;
  }
  return start().map([&](std::shared_ptr<notifier> started) {
    process.current = started;
    return started;
  });
}

result<std::shared_ptr<notifier>> notifier::start(std::function<void()> before_reading) try {
  return doorbell::open().and_then([&](doorbell stop) {
    return userfault::open().map([&](userfault kernel) {
      return make_process_owned<notifier>(std::move(kernel), std::move(stop),
                                          std::move(before_reading));
    });
  });
} catch (const std::system_error&) {
  return failure{current_exception_error(errc::system_error, "cannot start the notifier")};
}

notifier::notifier(userfault kernel, doorbell stop, std::function<void()> before_reading)
    : kernel_{std::move(kernel)},
      stop_{std::move(stop)},
      before_reading_{std::move(before_reading)},
      reader_{start_thread("weft-notifier", [this] { read_until_stopped(); })} {
  // This waits for the reader, which allocates as it starts: nothing may be watched until it has.
  kernel_.cause_event();
  const auto lock = std::scoped_lock{mutex_};
}

notifier::~notifier() {
  {
    const auto lock = std::scoped_lock{mutex_}; // So that all use comes before the close.
    stop_.ring();
  }
  reader_.join();
}

void notifier::read_until_stopped() noexcept {
  auto first = true;
  auto sources =
      std::array<pollfd, 2>{{{kernel_.handle(), POLLIN, 0}, {stop_.handle(), POLLIN, 0}}};
  while (::poll(sources.data(), sources.size(), -1) < 0 || sources[1].revents == 0) {
    if (before_reading_) {
      before_reading_();
    }
    const auto lock = std::scoped_lock{mutex_};
    if (sources[0].revents != 0 && std::exchange(first, false)) {
      kernel_.try_quick_probe();
    }
    for (int count = 0; count < max_events_per_lock; ++count) {
      const auto changed = kernel_.next_event();
      if (!changed) {
        break;
      }
      route(*changed);
    }
  }
  const auto lock = std::scoped_lock{mutex_};
  kernel_.close(); // Before this thread frees anything on its way out.
}

void notifier::route(address_range changed) noexcept {
  armed_.find(changed, [this](watch& fired) {
    armed_.erase(fired);
    if (fired.queue->unread.empty()) {
      fired.queue->bell.ring();
    }
    fired.queue->unread.push_back(fired);
    return false;
  });
}

result<> notifier::arm(watch& added) {
  return check_mapped(added.range)
      .and_then([&] { return coverage_->add(added.range.pages()); })
      .map([&] {
        const auto lock = std::scoped_lock{mutex_};
        armed_.insert(added);
      });
}

void notifier::remove(watch& ended) {
  {
    const auto lock = std::scoped_lock{mutex_};
    if (ended.indexed_range::is_linked()) {
      armed_.erase(ended);
    }
    ended.list_base_hook::unlink();
  }
  coverage_->remove(ended.range.pages());
}

watch* notifier::take(fired_watches& queue) {
  const auto lock = std::scoped_lock{mutex_};
  if (queue.unread.empty()) {
    return nullptr;
  }
  auto& oldest = queue.unread.front();
  queue.unread.pop_front();
  return &oldest;
}

} // namespace weft::detail
