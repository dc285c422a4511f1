#include "transport/verbs/encrypted_link.hpp"

#include "transport/liveness_socket.hpp"
#include "transport/stream_codec.hpp"
#include "transport/verbs/packet_lane.hpp"

namespace weft::detail {
namespace {

class encrypted_link final : public link {
public:
  encrypted_link(std::unique_ptr<queue_pair> pair, std::unique_ptr<stream> connection,
                 const link_context& context)
      : session_{&context.carried},
        pair_{std::move(pair)},
        packets_{*pair_->provide_log(encrypted_packet_memory_bytes)},
        lane_{*pair_},
        liveness_socket_{std::move(connection), context},
        codec_{context.carried, std::size_t{64} << 10U, context.tls} {
    pair_->report_to(context.watcher);
    context.watcher.wake_by(context.watcher.now()); // Packets may have come before the commit.
  }
  ~encrypted_link() override { halt(); }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override {
    return tls_session::max_record_bytes;
  }
  [[nodiscard]] bool drained() const noexcept override {
    return pair_->idle() && !codec_.backed_up();
  }

  void on_ready() override {
    while (pair_->next_finished()) {
    }
    const auto take = [this](packet_label label, const_bytes packet) {
      if (label.kind != packet_kind::frames || !codec_.feed(packet)) {
        session_->violation("an RDMA packet that is not encrypted");
      }
    };
    auto taken = result<bool>{true};
    while (session_->linked() && taken.value_or(false)) {
      taken = lane_.receive(take);
    }
    const auto& fault = !taken           ? taken.error()
                        : pair_->fault() ? pair_->fault()
                                         : liveness_socket_.fault();
    if (fault) {
      session_->break_link(fault);
    }
  }

  void flush() override {
    const auto purpose = work{session_->ending() ? work::owner::drain : work::owner::nobody};
    while (lane_.can_send_frames() &&
           queue_group::send_slots - pair_->free_slots() < encrypted_packets) {
      const auto parts = codec_.pending();
      if (parts.empty()) {
        break;
      }
      // It is free, since fewer sends than there are places can be under way.
      auto* place = packets_.get() + sent_++ % encrypted_packets * queue_group::packet_bytes;
      const auto size = std::min(parts.front().size(), queue_group::packet_bytes);
      copy_bytes(place, parts.front().first(size));
      codec_.consume(size);
      lane_.send_frames({}, {place, size}, 0, purpose);
    }
    if (session_->linked()) {
      lane_.give_credit(purpose);
      pair_->post().or_else([this](const error& why) { session_->break_link(why); });
    }
  }

  void halt() noexcept override {
    liveness_socket_.halt();
    pair_->destroy();
    lane_.close();
  }

  void trim() override {
    codec_.trim();
    lane_.surrender_spare_credit();
    std::ignore = pair_->post(); // A failure shows at the next flush.
  }

private:
  session* session_;
  std::unique_ptr<queue_pair> pair_;
  mapping packets_;
  packet_lane lane_;
  liveness_socket liveness_socket_;
  stream_codec codec_;
  std::uint64_t sent_ = 0;
};

} // namespace

std::unique_ptr<link> make_encrypted_link(std::unique_ptr<queue_pair> pair,
                                          std::unique_ptr<stream> connection,
                                          const link_context& context) {
  return std::make_unique<encrypted_link>(std::move(pair), std::move(connection), context);
}

} // namespace weft::detail
