#include "transport/verbs/verbs_link.hpp"

#include <array>

#include "base/failure.hpp"
#include "base/fifo.hpp"
#include "transport/protocol/stream_decoder.hpp"
#include "transport/protocol/stream_encoder.hpp"

namespace weft::detail {
namespace {

// A large message is pinned a piece at a time, so that its size does not matter to the memlock
// limit and registering never holds the shard for long.
constexpr std::size_t piece_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_pieces = 2;

constexpr int max_events_per_poll = 64;

/// Tells the receiver where it can read a piece of a large message.
struct exposure {
  bulk_place place;
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
};

/// Frames travel as a byte stream cut into packets, sent from the registered log. A large message's
/// bytes are not in that stream: the sender exposes them, and the receiver reads them into place.
class verbs_link final : public link {
public:
  verbs_link(std::unique_ptr<queue_pair> pair, std::unique_ptr<stream> connection,
             const link_context& context)
      : session_{&context.carried},
        pair_{std::move(pair)},
        connection_{std::move(connection)},
        encoder_{context.carried, 0},
        decoder_{context.carried},
        completion_watch_{context.events, pair_->handle(), context.watcher},
        connection_watch_{context.events, connection_->handle(), context.watcher} {}

  ~verbs_link() override { halt(); }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override {
    return queue_pair::packet_bytes;
  }
  [[nodiscard]] bool polled() const noexcept override { return true; }
  [[nodiscard]] bool drained() const noexcept override {
    return pair_->idle() && !encoder_.backed_up() && reads_done_ == 0;
  }

  void on_ready() override {
    pair_->acknowledge();
    auto stray = std::array<std::byte, 1>{};
    const auto size = connection_->read(std::array{mutable_bytes{stray}});
    const bool heard = poll();
    if (size.value_or(0) != 0) {
      session_->violation("bytes on the connection after the handshake");
    } else if (!size && !heard) {
      session_->break_link(size.error());
    }
  }

  bool poll() override {
    auto heard = false;
    for (int count = 0; count < max_events_per_poll && session_->linked(); ++count) {
      const auto next = pair_->next_event();
      if (!next) {
        return session_->break_link(next.error());
      }
      if (!next->has_value()) {
        break;
      }
      handle(**next);
      heard = true;
    }
    return heard;
  }

  void flush() override {
    const auto flushed = post_reads()
                             .and_then([&] { return send_notices(); })
                             .and_then([&] { return send_frames(); })
                             .and_then([&] { return pair_->return_credit(); });
    require(flushed);
  }

  void arm() override { require(pair_->arm()); }

  void halt() noexcept override {
    completion_watch_ = {};
    connection_watch_ = {};
    pair_->destroy();
    exposed_ = {};
    reading_ = {};
  }

  void trim() override { decoder_.trim(); }

private:
  struct piece {
    exposure source;
    registration region;
  };

  void require(const result<>& step) {
    if (!step) {
      session_->break_link(step.error());
    }
  }

  void handle(const queue_pair::event& done) {
    switch (done.what) {
      case queue_pair::event::type::sent:
        if (done.tag != 0) {
          session_->out().sent_through(done.tag);
        }
        break;
      case queue_pair::event::type::read: finish_read(); break;
      case queue_pair::event::type::received:
        if (take_packet(done.kind, done.packet)) {
          require(pair_->recycle());
        }
        break;
    }
  }

  bool take_packet(packet_kind kind, const_bytes packet) {
    if (kind == packet_kind::frames) {
      return decoder_.feed(packet);
    }
    if (kind == packet_kind::exposure && packet.size() == sizeof(exposure)) {
      return begin_read(load<exposure>(packet.data()));
    }
    if (kind == packet_kind::read_done && !exposed_.empty()) {
      const auto message = exposed_.pop().source.place.message; // Popping deregisters it.
      session_->out().chunk_returned(message);
      return true;
    }
    return kind == packet_kind::credit ||
           session_->violation("an RDMA packet that is out of place");
  }

  bool begin_read(const exposure& source) {
    if (source.size == 0 || source.size > piece_bytes || reading_.size() == max_pieces) {
      return session_->violation("an exposure past the limits");
    }
    const auto target = session_->open_chunk(source.place, source.size);
    if (!target || target->empty()) {
      return session_->violation("an exposure of a withdrawn message");
    }
    auto region = pair_->owner().register_memory(*target, IBV_ACCESS_LOCAL_WRITE);
    if (!region) {
      return session_->break_link(region.error());
    }
    reading_.push({source, std::move(*region)});
    return true;
  }

  void finish_read() {
    const auto source = reading_.pop().source;
    --reads_posted_;
    ++reads_done_;
    session_->in().chunk_landed(source.place.message, source.size);
  }

  result<> post_reads() {
    auto posted = result<>{};
    while (posted && reads_posted_ < reading_.size() && pair_->can_read()) {
      const auto& next = reading_[reads_posted_++];
      posted = pair_->read(*next.region, next.source.address, next.source.key);
    }
    return posted;
  }

  /// These go before frames, so the sender has its bytes back before it hears of their delivery.
  result<> send_notices() {
    auto sent = result<>{};
    for (; sent && reads_done_ != 0 && pair_->can_send(); --reads_done_) {
      sent = pair_->send(packet_kind::read_done, {});
    }
    while (sent && exposed_.size() < max_pieces && pair_->can_send()) {
      const auto chunk = session_->out().poll_chunk(std::min(piece_bytes, pair_->max_read_bytes()));
      if (!chunk) {
        break;
      }
      sent = expose(*chunk);
    }
    return sent;
  }

  result<> expose(const outgoing_chunk& chunk) {
    return pair_->owner()
        .register_memory(chunk.data, IBV_ACCESS_REMOTE_READ)
        .and_then([&](registration region) {
          const auto notice = exposure{chunk.place, reinterpret_cast<std::uintptr_t>(region->addr),
                                       region->rkey, static_cast<std::uint32_t>(region->length)};
          exposed_.push({notice, std::move(region)});
          return pair_->send(packet_kind::exposure, bytes_of(notice));
        });
  }

  result<> send_frames() {
    auto sent = result<>{};
    while (sent && pair_->can_send()) {
      auto parts = encoder_.pending();
      if (parts.empty()) {
        break;
      }
      auto control = const_bytes{};
      if (!pair_->in_log(parts.front())) {
        control = parts.front();
        parts = parts.subspan(1);
      }
      auto logged = parts.empty() ? const_bytes{} : parts.front();
      logged = logged.first(std::min(logged.size(), queue_pair::packet_bytes - control.size()));
      encoder_.consume(control.size() + logged.size());
      // The NIC reads the log until the send completes, so only then may it be overwritten.
      sent = pair_->send(packet_kind::frames, control, logged, encoder_.position());
    }
    return sent;
  }

  session* session_;
  std::unique_ptr<queue_pair> pair_;
  std::unique_ptr<stream> connection_;
  stream_encoder encoder_;
  stream_decoder decoder_;
  fifo<piece> exposed_;
  fifo<piece> reading_;
  std::size_t reads_posted_ = 0;
  std::size_t reads_done_ = 0; ///< Not yet told to the peer.
  io_watch completion_watch_;
  io_watch connection_watch_;
};

static_assert(stream_encoder::max_control_bytes <= queue_pair::max_copied_bytes);

} // namespace

std::unique_ptr<link> make_verbs_link(std::unique_ptr<queue_pair> pair,
                                      std::unique_ptr<stream> connection,
                                      const link_context& context) {
  return std::make_unique<verbs_link>(std::move(pair), std::move(connection), context);
}

} // namespace weft::detail
