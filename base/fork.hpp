#pragma once

// A forked child has a copy of each of weft's objects and none of its threads, so any mutex in them
// may be locked for ever. The child therefore never runs their destructors, and has all of weft's
// descriptors closed for it. What it starts afterwards is its own.

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace weft::detail {

/// Remembers the process that made it.
class process_stamp {
public:
  /// Whether the caller is a forked descendant of that process.
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != generation(); }

private:
  friend struct fork_handlers;

  /// Relaxed: it changes only in a new child, which has one thread.
  [[nodiscard]] static std::uint32_t generation() noexcept {
    return forks_.load(std::memory_order_relaxed);
  }

  static inline std::atomic<std::uint32_t> forks_{0};
  std::uint32_t generation_ = generation();
};

/// Makes a fork in any other thread wait until this scope has ended. It is for short steps that a
/// child must not inherit half done, such as a call that holds OpenSSL's locks. Scopes may nest,
/// and those of different threads do not wait for each other.
class fork_guard {
public:
  fork_guard() noexcept;
  fork_guard(const fork_guard&) = delete;
  fork_guard& operator=(const fork_guard&) = delete;
  ~fork_guard();

  /// Returns when the scopes that other threads are in now have ended.
  static void await_others() noexcept;
};

/// Has a descriptor closed in every forked child, until this is destroyed. Destroy it before the
/// descriptor is closed.
class closed_in_children {
public:
  closed_in_children() noexcept = default;
  /// A negative `number` is no descriptor.
  explicit closed_in_children(int number) noexcept;
  closed_in_children(closed_in_children&& other) noexcept { swap(other); }

  closed_in_children& operator=(closed_in_children&& other) noexcept {
    closed_in_children{std::move(other)}.swap(*this);
    return *this;
  }

  ~closed_in_children();

  /// -1 in a child, where the number may name another file by now.
  [[nodiscard]] int number() const noexcept { return made_.is_inherited() ? -1 : number_; }

private:
  void swap(closed_in_children& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(made_, other.made_);
  }

  int number_ = -1;
  process_stamp made_;
};

/// A deleter that does nothing in a forked child.
template <class Deleter>
[[nodiscard]] auto unless_inherited(Deleter release) {
  return [release = std::move(release), made = process_stamp{}](auto* object) {
    if (!made.is_inherited()) {
      release(object);
    }
  };
}

/// As std::make_shared, for an object whose destructor a forked child must not run.
template <class T, class... Arguments>
[[nodiscard]] std::shared_ptr<T> make_process_owned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), unless_inherited(std::default_delete<T>{})};
}

/// The one T of this process. A forked child gets a new one. None is ever destroyed, so it can be
/// used from any static destructor, and by threads that run on during exit().
template <class T>
[[nodiscard]] T& per_process() {
  struct stamped {
    process_stamp made;
    T value;
  };
  static constinit auto current = std::atomic<stamped*>{nullptr};
  auto* found = current.load();
  if (found == nullptr || found->made.is_inherited()) {
    if (auto fresh = std::make_unique<stamped>(); current.compare_exchange_strong(found, &*fresh)) {
      found = fresh.release();
    }
  }
  return found->value;
}

} // namespace weft::detail
