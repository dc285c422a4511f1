#include "waitable.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>

namespace weft::libfabric {
namespace {

/// About what it costs to sleep, and to be woken through weft's thread.
constexpr auto spin_before_sleep = std::chrono::microseconds{100};

/// Some tens of microseconds' worth, so that a quick reply never waits for a system call.
constexpr unsigned empty_reads_per_yield = 512;

/// Holds a flag that was just taken.
struct flag_release {
  void operator()(std::atomic<bool>* flag) const noexcept {
    flag->store(false, std::memory_order_release);
  }
};

using held_flag = std::unique_ptr<std::atomic<bool>, flag_release>;

held_flag try_take(std::atomic<bool>& flag) noexcept {
  return held_flag{flag.exchange(true, std::memory_order_acquire) ? nullptr : &flag};
}

} // namespace

waitable::waitable(fi_wait_obj kind) : kind_{kind}, is_armed_{kind == FI_WAIT_FD} {
  if (kind == FI_WAIT_FD) {
    descriptor_ = ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (descriptor_ < 0) {
      throw std::system_error{errno, std::generic_category(), "cannot open a wait object"};
    }
  }
}

waitable::~waitable() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

int waitable::control(int command, void* argument) {
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = kind_;
    return 0;
  }
  if (command == FI_GETWAIT && descriptor_ >= 0) {
    *static_cast<int*>(argument) = descriptor_;
    return 0;
  }
  return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
}

template <class Action>
void waitable::with_shards(const Action& action) {
  auto held = try_take(shards_in_use_);
  for (; !held; held = try_take(shards_in_use_)) {
    std::this_thread::yield();
  }
  action();
}

void waitable::add_shard(const void* endpoint, const shard& turned) {
  with_shards([&] {
    if (std::ranges::count(shards_, endpoint, [](const auto& each) { return each.first; }) == 0) {
      shards_.emplace_back(endpoint, turned);
    }
  });
}

void waitable::remove_shard(const void* endpoint) noexcept {
  with_shards(
      [&] { std::erase_if(shards_, [&](const auto& each) { return each.first == endpoint; }); });
}

void waitable::progress() {
  if (const auto held = try_take(shards_in_use_)) {
    for (const auto& [endpoint, each] : shards_) {
      each.poll();
    }
  }
}

void waitable::note_empty_read() noexcept {
  // Relaxed, and not one step: a count that is lost does no harm.
  const auto count = empty_reads_.load(std::memory_order_relaxed) + 1;
  empty_reads_.store(count, std::memory_order_relaxed);
  if (count % empty_reads_per_yield == 0) [[unlikely]] {
    std::this_thread::yield();
  }
}

void waitable::hand_over() {
  with_shards([this] {
    for (const auto& [endpoint, each] : shards_) {
      each.hand_over();
    }
  });
}

int waitable::try_wait() {
  if (kind_ != FI_WAIT_FD) {
    return -FI_EINVAL;
  }
  progress();
  if (const auto lock = std::scoped_lock{mutex}; has_news()) {
    return -FI_EAGAIN;
  } else if (!std::exchange(is_armed_, true)) { // NOLINT(readability-else-after-return): the lock.
    auto count = eventfd_t{};
    ::eventfd_read(descriptor_, &count);
  }
  hand_over();
  return 0;
}

int waitable::wait(int timeout_ms, const std::function<bool()>& is_done) {
  using clock = std::chrono::steady_clock;
  if (kind_ == FI_WAIT_NONE) {
    return -FI_EINVAL;
  }
  const auto began = clock::now();
  const auto deadline =
      timeout_ms < 0 ? clock::time_point::max() : began + std::chrono::milliseconds{timeout_ms};
  const auto sleeps_at =
      kind_ == FI_WAIT_YIELD ? deadline : std::min(deadline, began + spin_before_sleep);
  do {
    progress();
    if (const auto lock = std::scoped_lock{mutex}; is_done()) {
      return 0;
    }
    note_empty_read();
  } while (clock::now() < sleeps_at);
  if (sleeps_at == deadline) {
    return -FI_ETIMEDOUT;
  }
  hand_over();
  auto lock = std::unique_lock{mutex};
  ++sleepers_;
  const bool done = changed_.wait_until(lock, deadline, is_done);
  --sleepers_;
  return done ? 0 : -FI_ETIMEDOUT;
}

void waitable::wake_now() noexcept {
  changed_.notify_all();
  if (std::exchange(is_armed_, false)) {
    ::eventfd_write(descriptor_, 1);
  }
}

} // namespace weft::libfabric
