#include "transport/verbs/verbs_link.hpp"

#include "base/inlining.hpp"
#include "transport/liveness_socket.hpp"
#include "transport/protocol/stream_decoder.hpp"
#include "transport/protocol/stream_encoder.hpp"
#include "transport/verbs/key_lender.hpp"
#include "transport/verbs/rendezvous_reader.hpp"
#include "transport/verbs/rendezvous_source.hpp"
#include "transport/verbs/rma_offload.hpp"

namespace weft::detail {
namespace {

// More than an honest peer can have this side owe it.
constexpr std::size_t max_queued_packets = 8 * max_lent_keys;

static_assert(stream_encoder::max_control_bytes <= queue_pair::staging_bytes);

// Each exposed fragment has a bind and an invalidation, the peer may put all of its own on one
// rail, and a key is bound at a time.
static_assert((2 + max_rails) * link_depth::deepest().fragments + 1 <= packet_lane::reserved_slots);

/// Frames travel as a byte stream cut into packets, sent from the registered log on the first rail.
/// Bulk data is not in that stream: it is read or written in place, on every rail. The NICs' actors
/// poll for it, and wake it.
class verbs_link final : public link {
public:
  verbs_link(rail_list rails, std::unique_ptr<stream> connection, const domain_memory& memory,
             const link_context& context)
      : session_{&context.carried},
        rails_{std::move(rails)},
        lane_{*rails_.front()},
        liveness_socket_{std::move(connection), context},
        encoder_{context.carried, 0},
        decoder_{context.carried},
        rendezvous_source_{context.carried, rails_, lane_, memory},
        reader_{context.carried, rails_, lane_, memory, context.watcher},
        lender_{context.carried, rails_, lane_, memory, context.watcher, context.link_timeout / 2},
        access_{context.carried, rails_, lane_, memory, context.watcher},
        replay_end_{session_->out().unsent_from()} {
    for (const auto& rail : rails_) {
      rail->report_to(context.watcher);
    }
    session_->out().set_rma_offload(access_);
    context.watcher.wake_by(context.watcher.now()); // Packets may have come before the commit.
  }

  ~verbs_link() override { halt(); }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override {
    return 4 * queue_group::packet_bytes;
  }

  [[nodiscard]] bool drained() const noexcept override {
    return rails_.front()->idle() && !encoder_.backed_up() && lane_.queued() == 0;
  }

  [[WEFT_FLATTEN]] void on_ready() override {
    for (const auto& rail : rails_) {
      for (auto done = rail->next_finished(); done && session_->linked();
           done = rail->next_finished()) {
        finish(*done);
      }
    }
    receive_packets();
    if (session_->linked()) {
      check_for_faults();
    }
  }

  /// Only frames, so that a message waits for nothing else.
  [[WEFT_FLATTEN]] void send_batch() override {
    if (!access_.is_quiet() || lane_.queued() != 0 || session_->ending()) {
      return flush();
    }
    access_.advance();
    send_frames({});
    if (const auto posted = rails_.front()->post(); !posted) {
      session_->break_link(posted.error());
    }
  }

  [[gnu::noinline]] void flush() override {
    // Signalled at the end, when it matters whether all has arrived.
    const auto purpose = work{session_->ending() ? work::owner::drain : work::owner::nobody};
    auto flushed =
        reader_.idle() && rendezvous_source_.idle()
            ? result<>{}
            : reader_.read_more().and_then([&] { return rendezvous_source_.expose_more(); });
    access_.advance();
    // "Read done" goes before frames, so the sender has its bytes back when it hears of delivery.
    lane_.send_queued(purpose);
    send_frames(purpose);
    lane_.give_credit(purpose);
    for (const auto& rail : rails_) {
      flushed = flushed.and_then([&] { return rail->post(); });
    }
    if (!flushed) {
      session_->break_link(flushed.error());
    } else if (replays_in_flight_ == 0) {
      // The peer cannot acknowledge new frames before the NIC has read them. Replayed ones it can.
      session_->out().sent_through(encoder_.position());
    }
  }

  void halt() noexcept override {
    liveness_socket_.halt();
    for (const auto& rail : rails_) {
      rail->stop();
    }
    rendezvous_source_.close_windows();
    lender_.close_windows();
    for (const auto& rail : rails_) {
      rail->destroy();
    }
    lane_.close();
    rendezvous_source_.release();
    reader_.release();
    lender_.release();
    access_.release();
  }

  void trim() override {
    decoder_.trim();
    lane_.surrender_spare_credit();
    std::ignore = rails_.front()->post(); // A failure shows at the next flush.
  }

  void take_back() override { lender_.take_back(); }
  [[nodiscard]] bool hears_of_reads_late() const noexcept override { return true; }

private:
  [[gnu::noinline]] void finish(work done) {
    switch (done.whose) {
      case work::owner::replay: --replays_in_flight_; break;
      case work::owner::rendezvous_source: rendezvous_source_.finish(done.tag); break;
      case work::owner::reader: reader_.finish(done.tag); break;
      case work::owner::lender: lender_.finish_bind(); break;
      case work::owner::access: access_.finish(done.tag); break;
      default: break;
    }
  }

  [[nodiscard]] bool is_stalled() const noexcept {
    return rendezvous_source_.closing() || lender_.binding();
  }

  void receive_packets() {
    const auto take = [this](packet_label label, const_bytes packet) {
      const bool plain = label.kind == packet_kind::frames && label.count == 0;
      if (!(plain ? decoder_.feed(packet) : take_packet(label, packet)) ||
          lane_.queued() > max_queued_packets) {
        session_->violation("an RDMA packet that is out of place");
      }
    };
    while (session_->linked() && !is_stalled()) {
      const auto taken = lane_.receive(take);
      if (!taken) {
        session_->break_link(taken.error());
      } else if (!*taken) {
        break;
      }
    }
  }

  [[gnu::noinline]] bool take_packet(packet_label label, const_bytes packet) {
    const auto with = [packet]<class Body>(Body body, const auto& use) {
      return packet.size() == sizeof body && use(load<Body>(packet.data()));
    };
    switch (label.kind) {
      case packet_kind::frames: return decoder_.feed(packet) && decoder_.feed_gap(label.count);
      case packet_kind::exposure:
        return with(exposure{}, [this](const auto& body) { return reader_.take(body); });
      case packet_kind::read_done: return rendezvous_source_.take_read_done(packet);
      case packet_kind::key_request:
        return with(remote_range{}, [this](const auto& body) {
          lender_.take_request(body);
          return true;
        });
      case packet_kind::key_grant:
        return with(key_grant{}, [this](const auto& body) { return access_.take_grant(body); });
      case packet_kind::key_recall:
        return with(key_name{}, [this](const auto& body) { return access_.take_recall(body); });
      case packet_kind::key_return:
        return with(key_name{}, [this](const auto& body) { return lender_.take_return(body); });
      default: return false;
    }
  }

  void check_for_faults() {
    for (const auto& rail : rails_) {
      if (const auto refused = rail->refused(); refused && refused->whose == work::owner::access) {
        return access_.refuse(refused->tag, rail->fault());
      }
      if (rail->fault()) {
        session_->break_link(rail->fault());
      } else if (const auto stray = rail != rails_.front() ? rail->next_received() : std::nullopt) {
        rail->group().slots().recycle(stray->slot);
        session_->violation("a packet on a rail that carries none");
      }
    }
    if (const auto recalls = lender_.check_recalls(); !recalls) {
      session_->break_link(recalls.error());
    } else if (liveness_socket_.fault() && !is_stalled()) {
      session_->break_link(liveness_socket_.fault());
    }
  }

  void send_frames(work purpose) {
    while (encoder_.has_more() && lane_.can_send_frames()) {
      auto parts = encoder_.pending(access_.held_from());
      if (parts.empty()) {
        break;
      }
      auto control = const_bytes{};
      if (!rails_.front()->in_log(parts.front())) {
        control = parts.front();
        parts = parts.subspan(1);
      }
      auto logged = parts.empty() ? const_bytes{} : parts.front();
      logged = logged.first(std::min(logged.size(), queue_group::packet_bytes - control.size()));
      std::size_t left_out = 0;
      if (auto& spent = access_.spent();
          !spent.empty() && !logged.empty() &&
          address_range::of(logged).contains(address_range::of(spent.front().first(0)))) {
        logged = {logged.data(), spent.front().data()};
        left_out = spent.pop().size();
      }
      const bool replays = !logged.empty() && encoder_.position() < replay_end_;
      replays_in_flight_ += replays ? 1 : 0;
      encoder_.consume(control.size() + logged.size() + left_out);
      lane_.send_frames(control, logged, left_out, replays ? work{work::owner::replay} : purpose);
    }
  }

  session* session_;
  rail_list rails_;
  packet_lane lane_;
  liveness_socket liveness_socket_;
  stream_encoder encoder_;
  stream_decoder decoder_;
  rendezvous_source rendezvous_source_;
  rendezvous_reader reader_;
  key_lender lender_;
  verbs_rma_offload access_;
  log_position replay_end_;
  std::size_t replays_in_flight_ = 0;
};

} // namespace

std::unique_ptr<link> make_verbs_link(rail_list rails, std::unique_ptr<stream> connection,
                                      const domain_memory& memory, const link_context& context) {
  return std::make_unique<verbs_link>(std::move(rails), std::move(connection), memory, context);
}

} // namespace weft::detail
