#include "node.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace weft::python {

void home_inbox::log(log_record record) {
  if (auto place = records_.take()) {
    push(notice<log_record>{std::move(record), std::move(place)});
  }
}

void home_inbox::tell(const endpoint_event& event) {
  auto place = events_.take();
  const bool dropped_before = drops_events_.exchange(!place);
  if (place) {
    push(notice<endpoint_event>{event, std::move(place)});
  } else if (!dropped_before) {
    log({log_level::error, "events are being dropped, since 65,536 are waiting for their handler"});
  }
}

node::node(runtime_options options) : spin{options.spin}, close_timeout{options.close_timeout} {
  options.log = [inbox = home](const log_record& record) { inbox->log(record); };
  runtime_ =
      std::make_unique<runtime>(checked(without_gil([&] { return runtime::start(options); })));
  home->wait_with(checked(sleeper::open(*runtime_)));
  if (options.threads == threading::host_first) {
    turnable = runtime_->shard();
  }
}

const runtime& node::running() const {
  made.require_same_process();
  if (!runtime_) {
    raise({errc::closed, "the runtime is closed"});
  }
  return *runtime_;
}

void node::stop() {
  if (!is_running()) {
    return;
  }
  auto leaving = std::move(runtime_);
  without_gil([&] { leaving.reset(); });
  stopped_ = true;
  home->close();
  collect();
}

void node::sleep(duration timeout, const std::function<bool(const sleeper&)>& enlist) {
  if (!runtime_) { // Another thread is in stop(), which ends every wait soon.
    without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds{1}); });
    return;
  }
  if (idle_sleepers_.empty()) {
    idle_sleepers_.push_back(checked(sleeper::open(*runtime_)));
  }
  auto mine = std::move(idle_sleepers_.back());
  idle_sleepers_.pop_back();
  if (enlist(mine)) {
    without_gil([&] { std::ignore = mine.sleep(timeout); });
  }
  idle_sleepers_.push_back(std::move(mine));
}

void node::discard(std::unique_ptr<pinned> buffers) {
  if (made.is_inherited()) {
    std::ignore = buffers.release();
    return;
  }
  if (stopped_ && PyGILState_Check() != 0) {
    return; // Nobody would collect them, and with no shard left, this is one of Python's threads.
  }
  const auto lock = std::scoped_lock{mutex_};
  discarded_.push_back(std::move(buffers));
  if (!has_discarded_.exchange(true)) {
    home->push(buffers_discarded{});
  }
}

std::shared_ptr<pinned> node::share(std::unique_ptr<pinned> buffers) {
  return {buffers.release(), [self = shared_from_this()](pinned* last) {
            self->discard(std::unique_ptr<pinned>{last});
          }};
}

void node::report_unobserved(const error& failure) {
  const auto now = std::chrono::steady_clock::now();
  const auto lock = std::scoped_lock{mutex_};
  if (now < next_report_) {
    ++unreported_;
    return;
  }
  next_report_ = now + std::chrono::seconds{1};
  home->log({log_level::error,
             "an operation failed, and nobody waited for it: " + failure.message(),
             std::exchange(unreported_, 0)});
}

void node::collect() {
  if (!has_discarded_ || made.is_inherited()) {
    return;
  }
  auto released =
      decltype(discarded_){}; // After the lock, since a release can run any Python code.
  const auto lock = std::scoped_lock{mutex_};
  released.swap(discarded_);
  has_discarded_ = false;
}

} // namespace weft::python
