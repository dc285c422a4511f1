#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include <weft/error.hpp>

#include "base/interface.hpp"
#include "base/time.hpp"

namespace weft::detail {

/// What a reactor can watch: a file descriptor, or whatever a simulation has in its place.
enum class io_handle : int {};

enum class interest : std::uint8_t { read, read_and_write };

class io_watcher : public interface {
public:
  /// Level-triggered, and now and then for no reason.
  virtual void on_ready() = 0;
};

/// A watcher that may also be told of input directly, and can be had to look at a set time.
class waker : public io_watcher {
public:
  /// on_ready() is called by then, and not from inside this call.
  virtual void wake_by(time_point deadline) = 0;

  /// The time at the start of this turn.
  [[nodiscard]] virtual time_point now() const noexcept = 0;
};

/// A shard's clock and its one place of waiting. Shard thread only, unless said otherwise.
class reactor : public interface {
public:
  /// Any thread.
  [[nodiscard]] virtual time_point now() const noexcept = 0;

  /// Adds `handle`, or changes its interest. Throws std::system_error if the kernel has no room.
  virtual void watch(io_handle handle, interest events, io_watcher& watcher) = 0;
  virtual void unwatch(io_handle handle) noexcept = 0;

  /// Calls the watchers of what is ready, without blocking. True if there were any.
  virtual bool dispatch() = 0;

  /// Makes the reactor ready at `deadline`.
  virtual void set_alarm(time_point deadline) = 0;

  /// Makes the reactor ready now. Any thread.
  virtual void wake() noexcept = 0;

  /// Blocks until the reactor is ready, or a signal comes.
  virtual void sleep() = 0;

  /// Readable while the reactor is ready.
  [[nodiscard]] virtual int descriptor() const noexcept = 0;

  /// Gives its descriptors back. Only now() may be used afterwards.
  virtual void close() noexcept = 0;
};

[[nodiscard]] result<std::unique_ptr<reactor>> make_epoll_reactor();

/// Keeps a handle watched. Declare it after what owns the handle, so that it goes first.
class io_watch {
public:
  io_watch() noexcept = default;

  io_watch(reactor& owner, io_handle handle, io_watcher& watcher, interest events = interest::read)
      : reactor_{&owner}, watcher_{&watcher}, handle_{handle}, events_{events} {
    owner.watch(handle, events, watcher);
  }

  io_watch(io_watch&& other) noexcept { swap(other); }

  io_watch& operator=(io_watch&& other) noexcept {
    io_watch{std::move(other)}.swap(*this);
    return *this;
  }

  ~io_watch() {
    if (reactor_ != nullptr) {
      reactor_->unwatch(handle_);
    }
  }

  void want(interest events) {
    if (reactor_ != nullptr && std::exchange(events_, events) != events) {
      reactor_->watch(handle_, events, *watcher_);
    }
  }

private:
  void swap(io_watch& other) noexcept {
    std::swap(reactor_, other.reactor_);
    std::swap(watcher_, other.watcher_);
    std::swap(handle_, other.handle_);
    std::swap(events_, other.events_);
  }

  reactor* reactor_ = nullptr;
  io_watcher* watcher_ = nullptr;
  io_handle handle_{};
  interest events_ = interest::read;
};

} // namespace weft::detail
