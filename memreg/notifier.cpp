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

process_notifier& this_process() {
  static auto* const only = new process_notifier; // Never destroyed: a host may fork at exit.
  return *only;
}

} // namespace

result<std::shared_ptr<notifier>> notifier::shared() {
  // A child has no reading thread. And while it held the descriptor, closing the parent's would
  // not release a thread that sleeps on an event.
  [[maybe_unused]] static const int forks_handled =
      ::pthread_atfork([] { this_process().mutex.lock(); }, [] { this_process().mutex.unlock(); },
                       [] {
                         if (const auto inherited = this_process().current.lock()) {
                           inherited->kernel_.close();
                         }
                         this_process().current.reset();
                         this_process().mutex.unlock();
                       });
  const auto lock = std::scoped_lock{this_process().mutex};
  if (auto running = this_process().current.lock()) {
    return running;
  }
  return start().map([](std::shared_ptr<notifier> started) {
    this_process().current = started;
    return started;
  });
}

result<std::shared_ptr<notifier>> notifier::start(std::function<void()> before_reading) try {
  return doorbell::open().and_then([&](doorbell stop) {
    return userfault::open().map([&](userfault kernel) {
      return std::make_shared<notifier>(std::move(kernel), std::move(stop),
                                        std::move(before_reading));
    });
  });
} catch (const std::system_error& thrown) {
  return fail(errc::system_error, std::string{"cannot start the notifier: "} + thrown.what());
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
