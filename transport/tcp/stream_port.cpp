#include "transport/tcp/stream_port.hpp"

#include <array>
#include <system_error>

#include <boost/container/static_vector.hpp>

#include "base/failure.hpp"
#include "transport/protocol/window_tuner.hpp"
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

/// What a path of 100 Gb/s holds.
std::uint64_t bytes_in_flight(const stream& connection) {
  return static_cast<std::uint64_t>(connection.round_trip().count()) * 100 / 8;
}

static_assert(stream_encoder::max_parts <= stream::max_parts);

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
        watch_{context.events, connection_->handle(), context.watcher},
        tuner_{session_->in().base_window_bytes(), context.max_window_bytes,
               connection_->round_trip()} {
    if (!context.congestion_control.empty()) {
      connection_->use_congestion_control(context.congestion_control);
    }
    apply_window();
    const std::uint64_t window_bytes = session_->in().window_bytes();
    const auto known_bytes = bytes_in_flight(*connection_);
    // A proxy hides the path, so the host's window is the floor.
    const auto path_bytes = std::max(known_bytes, 2 * window_bytes);
    // If what comes unasked covers the round trip, one buffer at a time will do, and stays in the
    // cache.
    const bool is_covered = session_->has(feature::streamed_chunks) && known_bytes <= window_bytes;
    session_->in().set_lookahead(is_covered ? 0 : path_bytes);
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
      if (tuner_.can_grow() && !codec_.reads_log()) {
        session_->fit_log();
      }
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

  void trim() override {
    codec_.trim();
    tuner_.handle_idle();
    apply_window();
  }

  bool backlog_is_moving() override {
    const auto acknowledged = written_ - static_cast<std::int64_t>(connection_->backlog_bytes());
    const auto advance = acknowledged - std::exchange(acknowledged_at_check_, acknowledged);
    return acknowledged < std::exchange(written_at_check_, written_) &&
           advance >= min_advance_bytes;
  }

private:
  bool read() {
    const auto& decoder = codec_.plain_input();
    if (!codec_.is_encrypted() &&
        (session_->expects_chunks() || decoder.is_in_chunk() || decoder.follows_chunk())) {
      return read_in_place();
    }
    const auto shared = shared_buffer(0, stream_input::bytes - 8);
    const auto size = receive({&shared, 1}, 0);
    return size != 0 && codec_.feed(shared.first(size));
  }

  /// Reads the chunk under way straight into its target buffer, and what follows it as usual.
  [[gnu::noinline]] bool read_in_place() {
    auto& decoder = codec_.plain_input();
    const auto whole = decoder.direct_target();
    auto target = whole.first_spans(stream_encoder::max_chunk_spans);
    const bool is_splintered =
        target.size() <
        std::min(whole.size(), stream_encoder::max_chunk_spans * stream_encoder::min_span_bytes);
    target = target.first(is_splintered ? 0 : target.size());

    // Not an array, whose clearing would cost each poll more than its system call.
    boost::container::static_vector<mutable_bytes, stream_encoder::max_chunk_spans + 1> parts;
    target.for_each([&](mutable_bytes span) { parts.push_back(span); });
    const bool copies_chunk = decoder.is_in_chunk() && target.empty();
    const auto shared =
        shared_buffer(target.size(), copies_chunk ? stream_input::bytes - 8 : lookahead_bytes);
    parts.push_back(shared);

    const auto size = session_->linked() ? receive({parts.data(), parts.size()}, target.size()) : 0;
    const auto direct = std::min(size, target.size());
    return size != 0 && decoder.fed_directly(direct) && codec_.feed(shared.first(size - direct));
  }

  /// Placed so that payloads are aligned, when `skipped` bytes of the stream go elsewhere first.
  [[nodiscard]] mutable_bytes shared_buffer(std::size_t skipped, std::size_t size) noexcept {
    return {input_->buffer.get() + (codec_.plain_input().alignment() + skipped) % 8, size};
  }

  /// Zero if nothing has come, or the link is gone.
  std::size_t receive(std::span<const mutable_bytes> parts, std::size_t direct_bytes) {
    const auto size = connection_->read(parts);
    if (!size) {
      session_->break_link(size.error());
      return 0;
    }
    has_backlog_ = *size > direct_bytes + max_frame_bytes;
    if (tuner_.can_grow() && *size != 0) {
      tuner_.handle_input(*size, watcher_->now());
      apply_window();
    }
    return *size;
  }

  void apply_window() noexcept { session_->set_window(tuner_.window_bytes(), tuner_.max_bytes()); }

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
  waker* watcher_;
  io_watch watch_;
  window_tuner tuner_;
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
