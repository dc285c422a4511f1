#include "base/slow_call.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <map>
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
  void add(const void* device, std::function<void()> work) {
    auto lock = std::unique_lock{mutex_};
    auto& line = lines_[device];
    line.waiting.push_back(std::move(work));
    if (line.running == max_slow_threads) {
      return;
    }
    ++line.running;
    lock.unlock();
    try {
      start_thread("weft-slow-call", [this, device] { serve(device); }).detach();
    } catch (const std::exception&) {
      serve(device);
    }
  }

private:
  struct device_line {
    std::deque<std::function<void()>> waiting;
    std::size_t running = 0;
  };

  void serve(const void* device) {
    auto lock = std::unique_lock{mutex_};
    auto& line = lines_.at(device);
    while (!line.waiting.empty()) {
      auto work = std::move(line.waiting.front());
      line.waiting.pop_front();
      lock.unlock();
      std::exchange(work, nullptr)();
      lock.lock();
    }
    if (--line.running == 0) {
      lines_.erase(device);
    }
  }

  std::mutex mutex_;
  std::map<const void*, device_line> lines_;
};

} // namespace

void run_off_shard(const void* device, std::function<void()> work) {
  per_process<slow_threads>().add(device, std::move(work));
}

struct slow_call::state {
  std::function<result<>()> work;
  result<> outcome{};
  std::atomic<bool> ended{false}; ///< Publishes `outcome`.
};

slow_call::slow_call(const void* device, std::function<result<>()> work)
    : state_{std::make_shared<state>()} {
  state_->work = std::move(work);
  run_off_shard(device, [wanted = std::weak_ptr{state_}] {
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
