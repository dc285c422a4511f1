#include "transport/tcp/stream_port.hpp"

#include <array>
#include <system_error>

#include "base/failure.hpp"
#include "transport/stream_codec.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t stream_chunk_bytes = std::size_t{1} << 20U;

// While chunks are expected, read little beyond each, so that the next one's data is not caught in
// the shared buffer and copied twice.
constexpr std::size_t lookahead_bytes = 4096;

// Bounds the time that one link takes from a turn.
constexpr int max_rounds = 2;

// A socket that epoll watches costs each packet a callback. Leaving epoll and coming back cost more
// than that, so a link leaves only when polling has found this many reads in a row.
constexpr int hot_streak = 16;

// The kernel of a frozen peer still acknowledges probes, so that few bytes show nothing.
constexpr std::int64_t min_advance_bytes = 512;

/// What a path of 100 Gb/s holds. A proxy hides the path, so the host's window is the floor.
std::uint64_t bytes_in_flight(const stream& connection, std::size_t window_bytes) {
  const auto nanoseconds = static_cast<std::uint64_t>(connection.round_trip().count());
  return std::max<std::uint64_t>(nanoseconds * 100 / 8, 2 * window_bytes);
}

class stream_link final : public link {
public:
  stream_link(std::unique_ptr<stream> connection, std::shared_ptr<stream_input> input,
              const link_context& context)
      : session_{&context.carried},
        connection_{std::move(connection)},
        input_{std::move(input)},
        codec_{context.carried, stream_chunk_bytes, context.tls},
        events_{&context.events},
        watcher_{&context.watcher},
        watch_{context.events, connection_->handle(), context.watcher} {
    const auto path_bytes = bytes_in_flight(*connection_, session_->in().window_bytes());
    session_->in().set_lookahead(path_bytes);
    // Left alone, the kernel queues tens of megabytes for a slow reader. Credit is renewed at half.
    session_->set_chunk_window(2 * path_bytes);
  }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override { return std::size_t{64} << 10U; }
  [[nodiscard]] bool drained() const noexcept override { return !codec_.backed_up(); }

  void on_ready() override {
    blocked_ = false;
    need_reactor();
    read();
  }

  // One with a backlog is left to the reactor, or it would get two reads to the others' one.
  bool poll() override {
    if (has_backlog_ || !read()) {
      return false;
    }
    if (has_backlog_ || codec_.backed_up()) {
      need_reactor();
    } else if (streak_ < hot_streak && input_->polled == this && ++streak_ == hot_streak) {
      watch_ = {};
    }
    return true;
  }

  void flush() override {
    for (int round = 0; !blocked_; ++round) {
      const auto parts = codec_.pending();
      if (parts.empty() || round == max_rounds) {
        break;
      }
      const auto size = connection_->write(parts);
      if (!size) {
        // What the peer said last may still be unread. Reading finds that, and then the error.
        blocked_ = true;
        break;
      }
      written_ += static_cast<std::int64_t>(*size);
      blocked_ = !codec_.consume(*size);
    }
    if (codec_.backed_up()) {
      need_reactor();
    }
    watch_.want(codec_.backed_up() ? interest::read_and_write : interest::read);
  }

  // Reading a busy socket saves asking epoll first, but costs a system call even when it is empty.
  // So only one link of a NIC is polled at a time.
  bool begin_polling() override {
    input_->polled = input_->polled == nullptr ? this : input_->polled;
    return input_->polled == this;
  }

  void leave_reactor() override {
    if (!has_backlog_ && !codec_.backed_up()) {
      streak_ = hot_streak;
      watch_ = {};
    }
  }

  void arm() override {
    stop_polling();
    need_reactor();
  }

  void halt() noexcept override {
    stop_polling();
    watch_ = {};
  }

  void trim() override { codec_.trim(); }

  bool backlog_is_moving() override {
    const auto acknowledged = written_ - static_cast<std::int64_t>(connection_->backlog_bytes());
    const auto advance = acknowledged - std::exchange(acknowledged_at_check_, acknowledged);
    return acknowledged < std::exchange(written_at_check_, written_) &&
           advance >= min_advance_bytes;
  }

private:
  bool read() {
    auto& decoder = codec_.plain_input();
    const bool in_place = session_->expects_chunks() && !codec_.is_encrypted();
    const auto target = in_place ? decoder.direct_target() : mutable_bytes{};
    const auto skew = (decoder.alignment() + target.size()) % 8;
    const auto room = in_place ? lookahead_bytes : stream_input::bytes - 8;
    const auto parts = std::array{target, mutable_bytes{input_->buffer.get() + skew, room}};
    const auto size = connection_->read(std::span{parts}.subspan(target.empty() ? 1 : 0));
    if (!size) {
      return session_->break_link(size.error());
    }
    const auto direct = std::min(*size, target.size());
    has_backlog_ = *size - direct > stream_input::bytes / 8;
    return *size != 0 && decoder.fed_directly(direct) &&
           codec_.feed(parts[1].first(*size - direct));
  }

  void need_reactor() {
    if (std::exchange(streak_, 0) == hot_streak && session_->linked()) {
      try {
        watch_ = {*events_, connection_->handle(), *watcher_};
      } catch (const std::system_error&) {
        session_->break_link(current_exception_error(errc::link_lost));
      }
    }
  }

  void stop_polling() noexcept {
    input_->polled = input_->polled == this ? nullptr : input_->polled;
  }

  session* session_;
  std::unique_ptr<stream> connection_;
  std::shared_ptr<stream_input> input_;
  stream_codec codec_;
  reactor* events_;
  io_watcher* watcher_;
  io_watch watch_;
  std::int64_t written_ = 0;
  std::int64_t written_at_check_ = 0; ///< The last call of backlog_is_moving().
  std::int64_t acknowledged_at_check_ = 0;
  int streak_ = 0; ///< At hot_streak, the reactor is not watching.
  bool has_backlog_ = false;
  bool blocked_ = false; ///< The socket is full, so writing waits for the reactor.
};

class stream_setup final : public link_setup {
public:
  explicit stream_setup(std::shared_ptr<stream_input> input) noexcept : input_{std::move(input)} {}

  [[nodiscard]] std::string describe() const override { return {}; }
  result<> join(std::string_view /*description*/) override { return {}; }
  result<mapping> commit(std::string_view /*chosen*/) override { return nullptr; }

  std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                              const link_context& context) override {
    return make_stream_link(std::move(connection), input_, context);
  }

private:
  std::shared_ptr<stream_input> input_;
};

class stream_nic final : public link_source {
public:
  result<std::unique_ptr<link_setup>> open(const link_request& /*request*/) override {
    return std::make_unique<stream_setup>(input_);
  }

private:
  std::shared_ptr<stream_input> input_ = std::make_shared<stream_input>();
};

class stream_port final : public port {
public:
  explicit stream_port(transport kind) noexcept : kind_{kind} {}

  [[nodiscard]] transport kind() const noexcept override { return kind_; }
  result<std::unique_ptr<link_source>> open_nic(const domain_memory& /*memory*/) override {
    return std::make_unique<stream_nic>();
  }

private:
  transport kind_;
};

} // namespace

std::shared_ptr<port> make_stream_port(transport kind) {
  return std::make_shared<stream_port>(kind);
}

std::unique_ptr<link> make_stream_link(std::unique_ptr<stream> connection,
                                       std::shared_ptr<stream_input> input,
                                       const link_context& context) {
  return std::make_unique<stream_link>(std::move(connection), std::move(input), context);
}

} // namespace weft::detail
