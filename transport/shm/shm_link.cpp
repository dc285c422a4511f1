#include "transport/shm/shm_link.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "transport/protocol/session.hpp"

namespace weft::detail {
namespace {

// Small enough to stay in cache between the sender's copy in and the receiver's copy out.
constexpr std::size_t chunk_bytes = std::size_t{32} << 10U;

// Chunks leave this much of the side ring to acknowledgements and heartbeats.
constexpr std::size_t control_reserve_bytes = 4096;

// How much one poll reads from a ring before acknowledgements and other links get their turn.
constexpr std::size_t poll_bytes = std::size_t{32} << 10U;

/// Follows a ring that the peer writes. Whatever is in it, no frame reaches outside it.
struct ring_reader {
  [[nodiscard]] const std::byte* place() const noexcept { return base + (position & mask); }

  const std::byte* base;
  std::size_t mask;
  log_position position = 0;
};

class shm_link final : public link {
public:
  shm_link(segment ours, segment theirs, descriptor doorbell, const link_context& context)
      : session_{&context.carried},
        ours_{std::move(ours)},
        theirs_{std::move(theirs)},
        log_in_{theirs_.log().get(), theirs_.log_capacity - 1},
        side_in_{theirs_.side().get(), segment::side_capacity - 1},
        doorbell_{std::move(doorbell)},
        watch_{context.events, io_handle{doorbell_.get()}, context.watcher} {
    side_out_.move_to(ours_.side());
    // The peer reads the log in place, so its acknowledgement alone frees it.
    session_->out().sent_through(~log_position{0});
  }

  [[nodiscard]] std::size_t batch_bytes() const noexcept override { return 4096; }
  [[nodiscard]] bool polled() const noexcept override { return true; }
  [[nodiscard]] bool drained() const noexcept override { return !blocked_; }

  void on_ready() override {
    auto rings = std::array<std::byte, 64>{};
    const auto size = ::recv(doorbell_.get(), rings.data(), rings.size(), 0);
    const bool closed = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    const bool heard = poll();
    if (closed && !heard) { // What it published before it went is read first.
      session_->break_link({errc::link_lost, "the peer closed the shared-memory link"});
    }
  }

  bool poll() override {
    auto heard = reading_log_ && read_log();
    if (session_->linked() && frame_log::read_header(side_in_.place()).type != frame_type::none) {
      read_side();
      heard = true;
    }
    return heard || (blocked_ && reclaim_side());
  }

  void flush() override {
    auto wrote = session_->out().log().publish();
    wrote = write_controls() || wrote;
    if (wrote) {
      wake_peer();
    }
    write_chunks();
  }

  void arm() override {
    ours_.sleep_count().store(sleeps_ |= 1U, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst); // Pairs with the one in wake_peer().
  }

  void disarm() noexcept override {
    if (sleeps_ % 2 == 1) {
      ours_.sleep_count().store(++sleeps_, std::memory_order_relaxed);
    }
  }

  void halt() noexcept override { watch_ = {}; }

private:
  bool read_log() {
    const auto start = log_in_.position;
    while (log_in_.position - start < poll_bytes) {
      const auto* frame = log_in_.place();
      const auto header = frame_log::read_header(frame);
      if (header.type == frame_type::none) {
        break;
      }
      if (!is_numbered(header.type) || !is_well_formed(header)) {
        return session_->violation("a malformed frame in its log");
      }
      log_in_.position += frame_bytes(header.size);
      if (!session_->handle_frame(header, frame + header_bytes)) {
        break;
      }
    }
    return log_in_.position != start;
  }

  void read_side() {
    for (const auto start = side_in_.position; side_in_.position - start < poll_bytes;) {
      const auto* frame = side_in_.place();
      const auto header = frame_log::read_header(frame);
      if (header.type == frame_type::none || !take_side_frame(header, frame + header_bytes)) {
        break;
      }
      side_in_.position += frame_bytes(header.size);
    }
    // Pairs with reclaim_side(): the frames are read before the peer may overwrite them.
    ours_.side_consumed().store(side_in_.position, std::memory_order_release);
    if (side_in_.position - side_announced_ >= control_reserve_bytes) {
      side_announced_ = side_in_.position;
      wake_peer(); // It may be asleep, waiting for room.
    }
    if (!reading_log_ && session_->linked() && session_->started()) {
      log_in_.position = session_->skip_duplicates();
      reading_log_ = true;
    }
  }

  bool take_side_frame(frame_header header, const std::byte* body) {
    if (is_numbered(header.type) || !is_well_formed(header) ||
        frame_bytes(header.size) > max_frame_bytes) {
      return session_->violation("a malformed frame in its side ring");
    }
    if (header.type != frame_type::chunk) {
      return session_->handle_frame(header, body);
    }
    const auto place = load<bulk_place>(body);
    if (const auto target = session_->open_chunk(place, header.size - sizeof place)) {
      copy_bytes(target->data(), {body + sizeof place, target->size()});
      session_->in().chunk_landed(place.message, target->size());
    }
    return session_->linked();
  }

  /// True if the peer has made room since the last look.
  bool reclaim_side() {
    const auto before = side_out_.head();
    side_out_.release(
        std::min(theirs_.side_consumed().load(std::memory_order_acquire), side_out_.published()));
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
    if (!session_->out().has_chunks()) {
      return;
    }
    // At most one ringful, so that a fast reader does not keep this shard from its other work.
    for (auto left = segment::side_capacity / chunk_bytes; left != 0; --left) {
      if (!side_has_room(frame_bytes(sizeof(bulk_place) + chunk_bytes) + control_reserve_bytes)) {
        return;
      }
      const auto chunk = session_->out().poll_chunk(chunk_bytes);
      if (!chunk) {
        return;
      }
      store(side_out_.next_body(), chunk->place);
      copy_bytes(side_out_.next_body() + sizeof chunk->place, chunk->data);
      side_out_.commit(chunk->header());
      side_out_.publish();
      session_->out().chunk_returned(chunk->place.message);
      wake_peer();
    }
    blocked_ = true; // More to write: go on when the peer has read some.
  }

  void wake_peer() {
    // Either the peer's last look sees what was just written, or this sees that it sleeps.
    std::atomic_thread_fence(std::memory_order_seq_cst);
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
  ring_reader log_in_;
  ring_reader side_in_;
  frame_log side_out_{segment::side_capacity};
  log_position side_announced_ = 0;
  std::uint64_t sleeps_ = 0;
  std::uint64_t woken_sleep_ = 0;
  bool reading_log_ = false;
  bool blocked_ = false; ///< Something waits for room in the side ring.
  descriptor doorbell_;
  io_watch watch_;
};

} // namespace

std::unique_ptr<link> make_shm_link(segment ours, segment theirs, descriptor doorbell,
                                    const link_context& context) {
  return std::make_unique<shm_link>(std::move(ours), std::move(theirs), std::move(doorbell),
                                    context);
}

} // namespace weft::detail
