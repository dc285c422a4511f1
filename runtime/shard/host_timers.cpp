#include "runtime/shard/host_timers.hpp"

#include <utility>

#include "base/failure.hpp"
#include "runtime/shard/call_host.hpp"

namespace weft::detail {

result<> host_timers::add(duration delay, completion done, const std::stop_token& stop) {
  if (!done) {
    return fail(errc::invalid_argument, "a timer needs a callback");
  }
  const auto deadline = after(loop_->events().now(), delay);
  const auto added = std::make_shared<entry>();
  added->done = std::move(done);
  const bool posted = !closed_ && loop_->post([=, this] { arm(added, deadline, stop); });
  return posted ? result<>{} : fail(errc::closed, "the runtime is gone");
}

void host_timers::arm(const std::shared_ptr<entry>& added, time_point deadline,
                      const std::stop_token& stop) {
  if (closed_ || stop.stop_requested()) {
    return end(added, closed_ ? errc::closed : errc::cancelled);
  }
  if (deadline <= loop_->events().now()) {
    return end(added, errc::none);
  }
  waiting_.insert(added);
  const auto weak = std::weak_ptr{added};
  added->alarm.emplace(*loop_, [this, weak] { end_soon(weak, errc::none); }).set(deadline);
  if (stop.stop_possible()) {
    added->on_stop.emplace(stop, [this, weak] { end_soon(weak, errc::cancelled); });
  }
}

void host_timers::end_soon(const std::weak_ptr<entry>& ended, errc outcome) {
  loop_->post([this, ended, outcome] {
    if (const auto alive = ended.lock()) {
      end(alive, outcome);
    }
  });
}

void host_timers::end(const std::shared_ptr<entry>& ended, errc outcome) {
  ended->alarm.reset();
  ended->on_stop.reset();
  waiting_.erase(ended);
  if (const auto done = std::exchange(ended->done, nullptr)) {
    call_host(*counters_, [&] { done(outcome == errc::none ? result<>{} : fail(outcome)); });
  }
}

void host_timers::close() {
  closed_ = true;
  loop_->post([this] {
    for (const auto& each : std::exchange(waiting_, {})) {
      end(each, errc::closed);
    }
  });
}

} // namespace weft::detail
