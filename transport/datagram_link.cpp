#include "transport/datagram_link.hpp"

#include "transport/liveness_socket.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/stream_codec.hpp"

namespace weft::detail {
namespace {

using datagram_type = datagram_header::type;

// A small message waits for one chunk at most.
constexpr std::size_t datagram_chunk_bytes = std::size_t{64} << 10U;
constexpr auto probe_interval = std::chrono::milliseconds{50};

/// Frames, chunks included, as a reliable stream of datagrams. Its NIC's actor polls for it.
class datagram_link final : public link {
public:
  datagram_link(std::unique_ptr<datagram_channel> channel, datagram_stream begun,
                std::vector<std::byte> early, std::unique_ptr<stream> connection,
                const link_context& context)
      : session_{&context.carried},
        clock_{&context.watcher},
        channel_{std::move(channel)},
        liveness_socket_{std::move(connection), context},
        stream_{std::move(begun)},
        early_{std::move(early)},
        codec_{context.carried, datagram_chunk_bytes, context.tls} {
    channel_->report_to(clock_);
    clock_->wake_by(clock_->now());
  }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override {
    return 4 * channel_->max_bytes();
  }
  [[nodiscard]] bool drained() const noexcept override {
    return stream_.idle() && !codec_.backed_up();
  }

  void on_ready() override {
    auto alive = early_.empty() || deliver(std::exchange(early_, {}));
    for (auto next = channel_->receive(); alive && next; next = channel_->receive()) {
      alive = take(load<datagram_header>(next->data()), next->subspan(sizeof(datagram_header)));
    }
    stream_.handle_time(clock_->now());
    if (liveness_socket_.fault()) {
      session_->break_link(liveness_socket_.fault());
    }
  }

  void flush() override {
    while (channel_->can_send()) {
      auto next = stream_.poll_segment(clock_->now());
      if (!next && write_segment()) {
        continue;
      }
      next = next ? next : stream_.poll_acknowledgement();
      if (!next) {
        break;
      }
      session_->counters().retransmitted_datagrams.add(next->again ? 1 : 0);
      channel_->send(next->header, next->payload);
    }
    clock_->wake_by(stream_.deadline());
    if (const auto posted = channel_->post(); !posted) {
      session_->break_link(posted.error());
    }
  }

  void halt() noexcept override {
    liveness_socket_.halt();
    channel_->report_to(nullptr);
  }

  void trim() override {
    codec_.trim();
    stream_.trim();
  }

private:
  bool write_segment() {
    const auto parts = stream_.can_write() ? codec_.pending() : std::span<const const_bytes>{};
    if (parts.empty()) {
      return false;
    }
    codec_.consume(stream_.write(parts));
    return true;
  }

  bool take(const datagram_header& header, const_bytes payload) {
    if (header.what == datagram_type::probe) {
      return true; // A repeat.
    }
    if (header.size != payload.size() || (header.size % 8 != 0 && !codec_.is_encrypted()) ||
        !stream_.handle_acknowledgement(header, clock_->now())) {
      return session_->violation("a datagram of the wrong size, or about one that was never sent");
    }
    return header.what != datagram_type::segment || !stream_.handle_segment(header, payload) ||
           deliver(payload);
  }

  bool deliver(const_bytes payload) {
    auto alive = codec_.feed(payload);
    for (auto held = stream_.take_held(); alive && held; held = stream_.take_held()) {
      alive = codec_.feed(*held);
    }
    return alive;
  }

  session* session_;
  waker* clock_;
  std::unique_ptr<datagram_channel> channel_;
  liveness_socket liveness_socket_;
  datagram_stream stream_;
  std::vector<std::byte> early_; ///< The first segment, if it came before the commit.
  stream_codec codec_;
};

struct datagram_description {
  secret token{};
  std::string channel{};

  void fields(auto& archive) { archive(token, channel); }
};

/// An oversize datagram vanishes without an error, so the link is ready when a full one has gone to
/// the acceptor and come back. The dialler repeats it, and the acceptor echoes each. A probe counts
/// only with its receiver's token.
class datagram_setup final : public link_setup {
public:
  datagram_setup(std::unique_ptr<datagram_channel> channel, const link_request& request) noexcept
      : channel_{std::move(channel)},
        side_{request.side},
        token_{request.token},
        encrypted_{request.encrypted} {}

  [[nodiscard]] std::string describe() const override {
    return pack(datagram_description{token_, channel_->describe()});
  }

  result<> join(std::string_view description) override {
    const auto peer = unpack<datagram_description>(description);
    if (!peer) {
      return fail(errc::protocol_error, "the peer's description of its channel is cut short");
    }
    peer_token_ = peer->token;
    return channel_->join(peer->channel).map([&] {
      stream_.emplace(channel_->max_bytes() - sizeof(datagram_header));
    });
  }

  void attend(waker& owner) override {
    clock_ = &owner;
    channel_->report_to(clock_);
  }

  [[nodiscard]] bool is_joining() const noexcept override { return channel_->is_joining(); }

  result<bool> advance() override {
    if (auto joined = channel_->finish_joining(*clock_); !joined.value_or(false)) {
      return joined;
    }
    auto echo_due = false;
    while (const auto next = channel_->receive()) {
      const auto header = load<datagram_header>(next->data());
      const auto payload = next->subspan(sizeof header);
      if (header.what == datagram_type::probe && next->size() == channel_->max_bytes() &&
          same_secret(load<secret>(payload.data()), token_)) {
        probed_ = echo_due = true;
      } else if (header.what == datagram_type::segment && probed_ && early_.empty() &&
                 (encrypted_ || payload.size() % 8 == 0) &&
                 stream_->handle_segment(header, payload)) {
        early_.assign(payload.begin(), payload.end());
      }
    }
    if (side_ == role::dialler && probed_) {
      return true;
    }
    if ((side_ == role::dialler ? clock_->now() >= probe_due_ : echo_due) && channel_->can_send()) {
      auto filler = std::vector<std::byte>(channel_->max_bytes() - sizeof(datagram_header));
      store(filler.data(), peer_token_);
      channel_->send(
          {.what = datagram_type::probe, .size = static_cast<std::uint32_t>(filler.size())},
          filler);
      probe_due_ = clock_->now() + probe_interval;
    }
    if (side_ == role::dialler && probe_due_ > clock_->now()) {
      clock_->wake_by(probe_due_);
    }
    return channel_->post().map([] { return false; });
  }

  result<mapping> commit(std::string_view /*chosen*/) override {
    return probed_
               ? result<mapping>{nullptr}
               : fail(errc::protocol_error, "the peer committed to a link that it never probed");
  }

  std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                              const link_context& context) override {
    return std::make_unique<datagram_link>(std::move(channel_), std::move(*stream_),
                                           std::move(early_), std::move(connection), context);
  }

private:
  std::unique_ptr<datagram_channel> channel_;
  role side_;
  secret token_;
  secret peer_token_{};
  bool encrypted_;
  waker* clock_ = nullptr;
  time_point probe_due_{};
  bool probed_ = false;
  std::optional<datagram_stream> stream_;
  std::vector<std::byte> early_;
};

} // namespace

std::unique_ptr<link_setup> make_datagram_setup(std::unique_ptr<datagram_channel> channel,
                                                const link_request& request) {
  return std::make_unique<datagram_setup>(std::move(channel), request);
}

} // namespace weft::detail
