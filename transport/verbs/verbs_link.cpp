#include "transport/verbs/verbs_link.hpp"

#include <array>

#include "base/failure.hpp"
#include "transport/protocol/stream_decoder.hpp"
#include "transport/protocol/stream_encoder.hpp"
#include "transport/verbs/piece_exposer.hpp"
#include "transport/verbs/piece_reader.hpp"

namespace weft::detail {
namespace {

constexpr int max_events_per_poll = 64;

/// Frames travel as a byte stream cut into packets, sent from the registered log. A large message's
/// bytes are not in that stream: the sender exposes them, and the receiver reads them into place.
class verbs_link final : public link {
public:
  verbs_link(std::unique_ptr<queue_pair> pair, std::unique_ptr<stream> connection,
             const domain_memory& memory, const link_context& context)
      : session_{&context.carried},
        pair_{std::move(pair)},
        connection_{std::move(connection)},
        encoder_{context.carried, 0},
        decoder_{context.carried},
        exposer_{context.carried, *pair_, memory},
        reader_{context.carried, *pair_, memory},
        completion_watch_{context.events, pair_->handle(), context.watcher},
        connection_watch_{context.events, connection_->handle(), context.watcher} {}

  ~verbs_link() override { halt(); }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override {
    return queue_pair::packet_bytes;
  }
  bool begin_polling() override { return true; }
  [[nodiscard]] bool drained() const noexcept override {
    return pair_->idle() && !encoder_.backed_up() && !reader_.owes_notices();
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
    // "Read done" goes before frames, so the sender has its bytes back when it hears of delivery.
    const auto flushed = reader_.post_more()
                             .and_then([&] { return exposer_.expose_more(); })
                             .and_then([&] { return send_frames(); })
                             .and_then([&] { return pair_->return_credit(); });
    require(flushed);
  }

  void arm() override { require(pair_->arm()); }

  void halt() noexcept override {
    completion_watch_ = {};
    connection_watch_ = {};
    exposer_.close_windows();
    pair_->destroy();
    exposer_.release();
    reader_.release();
  }

  void trim() override { decoder_.trim(); }

private:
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
      case queue_pair::event::type::read: reader_.finish(); break;
      case queue_pair::event::type::received:
        if (take_packet(done)) {
          require(pair_->recycle());
        }
        break;
    }
  }

  bool take_packet(const queue_pair::event& arrived) {
    if (arrived.kind == packet_kind::frames) {
      return decoder_.feed(arrived.packet);
    }
    if (arrived.kind == packet_kind::exposure && arrived.packet.size() == sizeof(exposure)) {
      return reader_.take(load<exposure>(arrived.packet.data()));
    }
    return arrived.kind == packet_kind::credit ||
           (arrived.kind == packet_kind::read_done && exposer_.finish(arrived.invalidated)) ||
           session_->violation("an RDMA packet that is out of place");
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
  piece_exposer exposer_;
  piece_reader reader_;
  io_watch completion_watch_;
  io_watch connection_watch_;
};

static_assert(stream_encoder::max_control_bytes <= queue_pair::max_copied_bytes);

} // namespace

std::unique_ptr<link> make_verbs_link(std::unique_ptr<queue_pair> pair,
                                      std::unique_ptr<stream> connection,
                                      const domain_memory& memory, const link_context& context) {
  return std::make_unique<verbs_link>(std::move(pair), std::move(connection), memory, context);
}

} // namespace weft::detail
