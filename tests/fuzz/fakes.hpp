#pragma once

#include "base/failure.hpp"
#include "fuzz/target.hpp"
#include "transport/network.hpp"

// What a link or a handshake needs around it, with no I/O and no clock.

namespace weft::detail::fuzz {

/// The state of a memory_stream, which outlives it.
struct connection_state {
  std::string incoming; ///< All that has ever come.
  std::size_t read_bytes = 0;
  std::size_t max_read_bytes = ~std::size_t{0}; ///< At a time.
  std::string outgoing;
  std::size_t max_write_bytes = ~std::size_t{0};
  bool closed = false;
};

class memory_stream final : public stream {
public:
  explicit memory_stream(connection_state& state) noexcept : state_{&state} {}

  [[nodiscard]] io_handle handle() const noexcept override { return {}; }
  [[nodiscard]] address local() const override { return {}; }
  [[nodiscard]] address remote() const override { return {}; }

  result<std::size_t> read(std::span<const mutable_bytes> parts) override {
    require(!parts.front().empty(), "a read has room for a byte");
    const auto unread = bytes_of_text(state_->incoming).subspan(state_->read_bytes);
    if (unread.empty() && state_->closed) {
      return fail(errc::link_lost);
    }
    const auto size = std::min({unread.size(), parts.front().size(), state_->max_read_bytes});
    copy_bytes(parts.front().data(), unread.first(size));
    state_->read_bytes += size;
    return size;
  }

  result<std::size_t> write(std::span<const const_bytes> parts) override {
    if (state_->closed) {
      return fail(errc::link_lost);
    }
    const auto taken = text_of_bytes(parts.front()).substr(0, state_->max_write_bytes);
    state_->outgoing += taken;
    return taken.size();
  }

private:
  connection_state* state_;
};

/// Remembers its one watcher, and calls it only when told to.
class manual_reactor final : public reactor {
public:
  void watch(io_handle /*handle*/, interest /*events*/, io_watcher& watcher) override {
    watcher_ = &watcher;
  }
  void unwatch(io_handle /*handle*/) noexcept override { watcher_ = nullptr; }

  bool dispatch() override {
    if (watcher_ == nullptr) {
      return false;
    }
    watcher_->on_ready();
    return true;
  }

  [[nodiscard]] time_point now() const noexcept override { return {}; }
  [[nodiscard]] int descriptor() const noexcept override { return -1; }
  void set_alarm(time_point /*deadline*/) override {}
  void wake() noexcept override {}
  void sleep() override {}
  void close() noexcept override {}

private:
  io_watcher* watcher_ = nullptr;
};

/// The script decides when a link runs, so this only tells the time.
class manual_clock final : public waker {
public:
  void on_ready() override {}
  void wake_by(time_point /*deadline*/) override {}
  [[nodiscard]] time_point now() const noexcept override { return now_; }

  void advance(duration span) noexcept { now_ += span; }

private:
  time_point now_{std::chrono::seconds{1}};
};

} // namespace weft::detail::fuzz
