#include "base/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstddef>
#include <thread>

namespace weft::detail {
namespace {

/// Counts the threads that are inside a fork_guard. There are several, so that shards do not share
/// a cache line. A thread counts itself and then reads `forking`; a fork does the reverse.
struct alignas(128) guard_stripe {
  std::atomic<int> threads{0};
};

constinit std::array<guard_stripe, 64> guard_stripes{};
constinit std::atomic<std::size_t> stripes_handed_out{0};
constinit std::atomic<int> forking{0};
constinit thread_local guard_stripe* own_stripe = nullptr;
constinit thread_local int guard_depth = 0;

/// A bit for each descriptor that children close. Its pages cost nothing until they are written.
constexpr std::size_t max_marked_descriptors = std::size_t{1} << 24U;
constinit std::array<std::atomic<std::uint64_t>, max_marked_descriptors / 64> marks{};
constinit std::atomic<std::size_t> mark_words_used{0};

bool can_mark(int number) noexcept {
  return number >= 0 && static_cast<std::size_t>(number) < max_marked_descriptors;
}

} // namespace

struct fork_handlers {
  static void before() noexcept {
    ++forking;
    for (const auto& stripe : guard_stripes) {
      // The caller can be inside a scope itself if it forks from a signal handler.
      while (stripe.threads > (&stripe == own_stripe && guard_depth != 0 ? 1 : 0)) {
        std::this_thread::yield();
      }
    }
  }

  static void in_parent() noexcept { --forking; }

  static void in_child() noexcept {
    for (std::size_t word = mark_words_used.exchange(0); word-- != 0;) {
      for (auto bits = marks[word].exchange(0); bits != 0; bits &= bits - 1) {
        ::close(static_cast<int>(word * 64) + std::countr_zero(bits));
      }
    }
    for (auto& stripe : guard_stripes) {
      stripe.threads = &stripe == own_stripe && guard_depth != 0 ? 1 : 0;
    }
    forking = 0;
    ++process_stamp::forks_;
  }
};

namespace {

// Before any of the host's globals, which may start a runtime.
[[gnu::constructor(101)]] void handle_forks() {
  ::pthread_atfork(fork_handlers::before, fork_handlers::in_parent, fork_handlers::in_child);
}

} // namespace

fork_guard::fork_guard() noexcept {
  if (guard_depth++ != 0) {
    return;
  }
  if (own_stripe == nullptr) {
    own_stripe = &guard_stripes[stripes_handed_out++ % guard_stripes.size()];
  }
  for (++own_stripe->threads; forking != 0; ++own_stripe->threads) {
    --own_stripe->threads;
    while (forking != 0) {
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
}

fork_guard::~fork_guard() {
  if (--guard_depth == 0) {
    --own_stripe->threads;
  }
}

void fork_guard::await_others() noexcept {
  fork_handlers::before();
  fork_handlers::in_parent();
}

closed_in_children::closed_in_children(int number) noexcept : number_{number} {
  if (!can_mark(number)) {
    return;
  }
  const auto index = static_cast<std::size_t>(number);
  for (auto used = mark_words_used.load();
       used <= index / 64 && !mark_words_used.compare_exchange_weak(used, index / 64 + 1);) {
  }
  marks[index / 64] |= std::uint64_t{1} << (index % 64);
}

closed_in_children::~closed_in_children() {
  if (can_mark(number())) {
    const auto index = static_cast<std::size_t>(number_);
    marks[index / 64] &= ~(std::uint64_t{1} << (index % 64));
  }
}

} // namespace weft::detail
