#include "base/slow_call.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/exhaustion.hpp"
#include "base/fork.hpp"
#include "base/thread.hpp"

namespace weft::detail {
namespace {

/// Each call for a silent neighbour takes one for a second, and the others go on meanwhile.
constexpr std::size_t max_slow_threads = 16;

class slow_threads {
public:
  void add(std::function<void()> work) {
    auto lock = std::unique_lock{mutex_};
    waiting_.push_back(std::move(work));
    if (running_ == max_slow_threads) {
      return;
    }
    ++running_;
    lock.unlock();
    try {
      start_thread("weft-slow-call", [this] { serve(); }).detach();
    } catch (const std::exception&) {
      serve();
    }
  }

private:
  void serve() {
    auto lock = std::unique_lock{mutex_};
    while (!waiting_.empty()) {
      auto work = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      std::exchange(work, nullptr)();
      lock.lock();
    }
    --running_;
  }

  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  std::size_t running_ = 0;
};

} // namespace

void run_off_shard(std::function<void()> work) {
  per_process<slow_threads>().add(std::move(work));
}

struct slow_call::state {
  std::function<result<>()> work;
  result<> outcome{};
  std::atomic<bool> ended{false}; ///< Publishes `outcome`.
};

slow_call::slow_call(std::function<result<>()> work) : state_{std::make_shared<state>()} {
  state_->work = std::move(work);
  run_off_shard([wanted = std::weak_ptr{state_}] {
    if (const auto call = wanted.lock()) {
      call->outcome = set_up(std::exchange(call->work, nullptr));
      call->ended.store(true, std::memory_order_release);
    }
  });
}

std::optional<result<>> slow_call::outcome() const {
  return state_->ended.load(std::memory_order_acquire) ? std::optional{state_->outcome}
                                                       : std::nullopt;
}

time_point slow_call::next_look(time_point now) noexcept {
  using namespace std::chrono_literals;
  first_look_ = first_look_.value_or(now);
  return now + std::clamp<duration>(now - *first_look_, 50us, 20ms);
}

} // namespace weft::detail
