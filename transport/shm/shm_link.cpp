#include "transport/shm/shm_link.hpp"

#include <sys/socket.h>

#include "base/inlining.hpp"
#include "transport/protocol/session.hpp"
#include "transport/shm/bulk_receiver.hpp"
#include "transport/shm/bulk_sender.hpp"
#include "transport/shm/visible_order.hpp"

namespace weft::detail {
namespace {

// Chunks leave this much of the side ring to acknowledgements and heartbeats.
constexpr std::size_t control_reserve_bytes = 4096;

// How much one poll reads from a ring before acknowledgements and other links get their turn.
constexpr std::size_t poll_bytes = std::size_t{32} << 10U;

// The same for the data that references point at.
constexpr std::size_t poll_bulk_bytes = std::size_t{256} << 10U;

/// Follows a ring that the peer writes. Whatever is in it, no frame reaches outside it.
struct ring_reader {
  [[nodiscard]] const std::byte* place() const noexcept { return base + (position & mask); }

  const std::byte* base;
  std::size_t mask;
  log_position position = 0;
};

class shm_link final : public link, chunk_carrier, region_mapper {
public:
  shm_link(segment ours, segment theirs, descriptor doorbell, std::shared_ptr<region_table> regions,
           const link_context& context)
      : session_{&context.carried},
        ours_{std::move(ours)},
        theirs_{std::move(theirs)},
        log_in_{theirs_.log().get(), theirs_.log_capacity - 1},
        side_in_{theirs_.side().get(), segment::side_capacity - 1},
        doorbell_{std::move(doorbell)},
        regions_{std::move(regions)},
        slots_{side_out_, doorbell_, context.carried.has(feature::mapped_regions)},
        bulk_sender_{context.carried.out().bulk(), *regions_, side_out_, ours_.bounce_buffer(),
                     slots_},
        bulk_receiver_{theirs_, doorbell_},
        watch_{context.events, io_handle{doorbell_.get()}, context.watcher} {
    side_out_.move_to(ours_.side(), segment::side_capacity);
    session_->set_carrier(*this);
    session_->set_mapper(*this);
    // The peer reads the log in place, so its acknowledgement alone frees it.
    session_->out().sent_through(~log_position{0});
    // What comes unasked covers the round trip, and one buffer at a time stays in the cache.
    session_->in().set_lookahead(session_->has(feature::streamed_chunks) ? 0 : max_reference_bytes);
  }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override { return 4096; }
  [[nodiscard]] bool drained() const noexcept override { return !blocked_; }

  void on_ready() override {
    const auto rung = bulk_receiver_.read_socket();
    const bool heard = poll();
    // What it published before it went is read first.
    if (!rung && (!heard || rung.error().code() != errc::link_lost)) {
      session_->break_link(rung.error());
    }
  }

  bool poll() override {
    if (frame_log::read_header(log_in_.place()).type == frame_type::none &&
        frame_log::read_header(side_in_.place()).type == frame_type::none && !blocked_ &&
        bulk_sender_.idle()) {
      return false;
    }
    return take_input();
  }

  void flush() override {
    send_batch();
    if (std::exchange(fence_owed_, false)) {
      std::atomic_thread_fence(std::memory_order_seq_cst); // As in wake_peer().
      ring_unless_read();
    }
  }

  /// A fence waits for the peer's core to give up the line that was written, so that is left for
  /// later. Only a peer that is just falling asleep has to wait for it.
  void send_batch() override {
    publish();
    fence_owed_ = write_controls() || fence_owed_;
    if (fence_owed_) {
      ring_unless_read();
    }
    write_chunks();
  }

  void publish() noexcept override {
    order_.before_writing();
    if (session_->out().log().publish()) {
      fence_owed_ = true;
    }
  }

  void arm() override {
    // Relaxed: an older value only has the peer ring when it need not.
    ours_.read_before_sleep().store(log_in_.position + side_in_.position,
                                    std::memory_order_relaxed);
    ours_.sleep_count().store(sleeps_ |= 1U, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst); // Pairs with the one in wake_peer().
  }

  bool begin_polling() override {
    if (sleeps_ % 2 == 1) {
      ours_.sleep_count().store(++sleeps_, std::memory_order_relaxed);
    }
    return true;
  }

  void halt() noexcept override {
    watch_ = {};
    ours_.token() = 0;
    std::atomic_thread_fence(std::memory_order_seq_cst); // Before the host reuses a lent buffer.
  }

  void forget_closed_regions() override {
    if (side_has_room(shared_slots::frame_room)) {
      slots_.unshare_gone();
      if (side_out_.publish()) {
        wake_peer();
      }
    }
  }

  void take_back() override { take_loans_back(); }

private:
  bool give_back(transfer_id id) noexcept override {
    if (!session_->has(feature::streamed_chunks)) {
      return false;
    }
    bulk_sender_.void_references(id);
    return true;
  }

  void share(const std::shared_ptr<const region_entry>& whole) override {
    if (side_out_.room() >= shared_slots::frame_room + control_reserve_bytes) {
      std::ignore = slots_.slot_for(whole);
      fence_owed_ = side_out_.publish() || fence_owed_;
    }
  }

  [[nodiscard]] const std::shared_ptr<const mapped_region>* find_mapped(
      std::uint64_t generation) const noexcept override {
    return bulk_receiver_.find_mapped(generation);
  }

  // Out of line, so that a poll that finds nothing saves no registers.
  [[gnu::noinline, WEFT_FLATTEN]] bool take_input() {
    auto heard = reading_log_ && read_log(poll_bytes);
    if (session_->linked() && frame_log::read_header(side_in_.place()).type != frame_type::none) {
      read_side();
      heard = true;
    }
    return heard || ((blocked_ || !bulk_sender_.idle()) && reclaim_side());
  }

  bool read_log(std::size_t max_bytes) {
    const auto start = log_in_.position;
    while (log_in_.position - start < max_bytes) {
      const auto* frame = log_in_.place();
      const auto header = frame_log::read_header(frame);
      if (header.type == frame_type::none) {
        break;
      }
      order_.after_reading();
      if (!is_numbered(header.type) || !is_well_formed(header)) {
        return session_->violation("a malformed frame in its log");
      }
      log_in_.position += frame_bytes(header.size);
      // The next header may be in another cache line, which can come while this frame is handled.
      __builtin_prefetch(log_in_.place());
      take_loans_back();
      if (!session_->handle_frame(header, frame + header_bytes)) {
        break;
      }
    }
    return log_in_.position != start;
  }

  /// The peer reads past a reference before it says anything that could end that message.
  void take_loans_back() {
    if (bulk_sender_.holds_bytes()) [[unlikely]] {
      reclaim_side();
    }
  }

  [[gnu::noinline]] void read_side() {
    bulk_bytes_ = 0;
    for (const auto start = side_in_.position;
         bulk_bytes_ < poll_bulk_bytes && side_in_.position - start < poll_bytes;) {
      const auto* frame = side_in_.place();
      const auto header = frame_log::read_header(frame);
      if (header.type == frame_type::none) {
        break;
      }
      order_.after_reading();
      take_loans_back();
      side_in_.position += frame_bytes(header.size);
      if (!take_side_frame(header, frame)) {
        return;
      }
      if (!reading_log_ && session_->started()) {
        log_in_.position = session_->skip_duplicates();
        reading_log_ = true;
      }
    }
    announce_consumed();
    if (bulk_bytes_ != 0 || side_in_.position - side_announced_ >= control_reserve_bytes) {
      side_announced_ = side_in_.position;
      wake_peer(); // It may be asleep, waiting for room or for its next burst.
    }
  }

  /// A chunk or a loan may follow its rendezvous request at once, and that is in the other ring.
  /// False if the link is gone.
  bool catch_up_for(transfer_id id) {
    if (reading_log_ && !session_->has_buffer_for(id)) {
      read_log(theirs_.log_capacity);
    }
    return session_->linked();
  }

  void announce_consumed() {
    order_.before_writing();
    // Pairs with reclaim_side(): the frames are read before the peer may overwrite them.
    ours_.side_consumed().store(side_in_.position, std::memory_order_release);
  }

  bool follow(const std::byte* frame, frame_header header) {
    const auto reference = load<reference_body>(frame + header_bytes);
    const auto id = reference.place.message;
    if (reference.size == 0 || reference.size > max_reference_bytes) {
      return session_->violation("a reference of an impossible size");
    }
    bulk_bytes_ += reference.size;
    const auto target = catch_up_for(id)
                            ? session_->open_chunk({reference.place, reference.size,
                                                    static_cast<chunk_ticket>(header.id)})
                            : std::nullopt;
    if (!target) {
      return false;
    }
    const auto outcome = header.type == reference_frame
                             ? bulk_receiver_.copy(frame, reference, *target)
                             : bulk_receiver::outcome::voided;
    if (!outcome) {
      return session_->break_link(outcome.error());
    }
    announce_consumed();
    // The last frames of a peer that has halted may still say why.
    peer_halted_ = *outcome == bulk_receiver::outcome::peer_halted;
    if (*outcome == bulk_receiver::outcome::voided) {
      session_->chunk_voided(id);
    } else if (!peer_halted_ && !target->empty()) {
      session_->chunk_landed(id, target->size());
    }
    return session_->linked();
  }

  bool take_loan(const loan_body& loan) {
    auto lent = bulk_receiver_.borrow(loan);
    if (!lent) {
      return session_->break_link(lent.error());
    }
    return catch_up_for(loan.message) &&
           (session_->in().handle_loan(loan.message, std::move(*lent))
                ? session_->linked()
                : session_->violation("a loan that is not of the message that it names"));
  }

  template <class Body>
  bool take_share(const std::byte* body) {
    const auto shared = bulk_receiver_.share(load<Body>(body));
    return shared || session_->break_link(shared.error());
  }

  /// Release 0.1 puts short chunks in the ring itself.
  bool take_chunk(frame_header header, const std::byte* body) {
    const auto place = load<bulk_place>(body);
    bulk_bytes_ += header.size;
    if (const auto target = session_->open_chunk({place, header.size - sizeof place});
        target && !target->empty()) {
      target->fill_from({body + sizeof place, target->size()});
      session_->chunk_landed(place.message, target->size());
    }
    return session_->linked();
  }

  bool take_side_frame(frame_header header, const std::byte* frame) {
    const auto* body = frame + header_bytes;
    const auto is = [header](frame_type type, std::size_t size) {
      return header.type == type && header.size == size;
    };
    if (is(reference_frame, sizeof(reference_body)) ||
        (is(void_reference_frame, sizeof(reference_body)) &&
         session_->has(feature::streamed_chunks))) {
      return peer_halted_ || follow(frame, header);
    }
    if (is(loan_frame, sizeof(loan_body)) && session_->has(feature::mapped_regions)) {
      return take_loan(load<loan_body>(body));
    }
    if (is(named_share_frame, sizeof(named_share_body)) && session_->has(feature::mapped_regions)) {
      return take_share<named_share_body>(body);
    }
    if (is(share_frame, sizeof(share_body))) {
      return take_share<share_body>(body);
    }
    if (is_numbered(header.type) || !is_well_formed(header) ||
        frame_bytes(header.size) > max_frame_bytes) {
      return session_->violation("a malformed frame in its side ring");
    }
    return header.type != frame_type::chunk ? session_->handle_frame(header, body)
                                            : peer_halted_ || take_chunk(header, body);
  }

  /// True if the peer has made room since the last look.
  [[gnu::noinline]] bool reclaim_side() {
    const auto before = side_out_.head();
    side_out_.release(
        std::min(theirs_.side_consumed().load(std::memory_order_acquire), side_out_.published()));
    order_.after_reading();
    bulk_sender_.reclaim();
    return side_out_.head() != before;
  }

  bool side_has_room(std::size_t bytes) {
    blocked_ = side_out_.room() < bytes && (!reclaim_side() || side_out_.room() < bytes);
    return !blocked_;
  }

  bool write_controls() {
    while (side_has_room(sizeof(control_frame))) {
      const auto frame = session_->poll_control();
      if (!frame) {
        break;
      }
      side_out_.append(frame->header, frame->body());
    }
    return side_out_.publish();
  }

  void write_chunks() {
    if (!session_->out().bulk().empty()) [[unlikely]] {
      write_burst();
    }
  }

  [[gnu::noinline]] void write_burst() {
    const auto before = side_out_.published();
    for (bulk_sender_.begin_burst(); !bulk_sender_.burst_is_over(); ring_if_asleep()) {
      // Never after the last frame: its reading is what starts the next burst.
      if (bulk_sender_.is_full()) {
        reclaim_side();
      }
      if (bulk_sender_.is_full() ||
          !side_has_room(bulk_sender::frame_room + control_reserve_bytes) ||
          !bulk_sender_.send_next()) {
        break;
      }
      side_out_.publish();
    }
    // More to write: go on when the peer has read some.
    blocked_ = blocked_ || bulk_sender_.burst_is_over();
    if (side_out_.published() != before) {
      wake_peer();
    }
  }

  void wake_peer() {
    // Either the peer's last look sees what was just written, or this sees that it sleeps.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    ring_if_asleep();
  }

  /// A caller that blocks for a reply falls asleep again as soon as it has read that. Waking its
  /// shard for the same reply would cost many round trips.
  void ring_unless_read() {
    if (theirs_.sleep_count().load(std::memory_order_relaxed) % 2 == 1 &&
        theirs_.read_before_sleep().load(std::memory_order_relaxed) !=
            session_->out().log().published() + side_out_.published()) {
      ring_if_asleep();
    }
  }

  void ring_if_asleep() {
    const auto sleeps = theirs_.sleep_count().load(std::memory_order_relaxed);
    if (sleeps % 2 == 1 && sleeps != woken_sleep_) {
      woken_sleep_ = sleeps;
      // If this fails the socket is full, which wakes it as well, or closed, which on_ready sees.
      ::send(doorbell_.get(), "", 1, MSG_NOSIGNAL);
    }
  }

  session* session_;
  segment ours_;
  segment theirs_;
  visible_order order_{ours_.token() + theirs_.token()};
  ring_reader log_in_;
  ring_reader side_in_;
  frame_log side_out_{segment::side_capacity};
  log_position side_announced_ = 0;
  std::size_t bulk_bytes_ = 0; ///< Taken in this read_side().
  std::uint64_t sleeps_ = 0;
  std::uint64_t woken_sleep_ = 0;
  bool fence_owed_ = false;
  bool reading_log_ = false;
  bool blocked_ = false; ///< Something waits for room in the side ring.
  bool peer_halted_ = false;
  descriptor doorbell_;
  std::shared_ptr<region_table> regions_;
  shared_slots slots_;
  bulk_sender bulk_sender_;
  bulk_receiver bulk_receiver_;
  io_watch watch_;
};

} // namespace

std::unique_ptr<link> make_shm_link(segment ours, segment theirs, descriptor doorbell,
                                    std::shared_ptr<region_table> regions,
                                    const link_context& context) {
  return std::make_unique<shm_link>(std::move(ours), std::move(theirs), std::move(doorbell),
                                    std::move(regions), context);
}

} // namespace weft::detail
