#pragma once

#include <atomic>
#include <bit>
#include <cstddef>

#include "base/assert.hpp"
#include "memreg/mapping.hpp"
#include "transport/protocol/frame.hpp"

namespace weft::detail {

/// A ring of frames that is at once the record kept for replay and the memory that a link sends
/// from, so that keeping a message costs no second copy.
///
/// The frame at position p starts at offset p mod capacity. One that crosses the end runs on into
/// spare room behind it, so every frame is contiguous and positions do not depend on the memory.
///
/// A reader in another process polls the header at its position, with no shared index. Until
/// publish() the first new header stays zero, so the reader spins on one cache line while the rest
/// of a batch is written undisturbed.
class frame_log {
public:
  /// `capacity` is a power of two.
  explicit frame_log(std::size_t capacity) noexcept : capacity_{capacity} {}

  /// The memory that a log of this capacity needs.
  [[nodiscard]] static constexpr std::size_t memory_bytes(std::size_t capacity) noexcept {
    return capacity + max_frame_bytes;
  }

  /// Reads a header that another process may be publishing. Pairs with publish().
  [[nodiscard]] static frame_header read_header(const std::byte* place) noexcept {
    return std::bit_cast<frame_header>(word(place).load(std::memory_order_acquire));
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] log_position head() const noexcept { return head_; }
  [[nodiscard]] log_position published() const noexcept { return published_; }
  [[nodiscard]] log_position tail() const noexcept { return tail_; }
  [[nodiscard]] bool empty() const noexcept { return head_ == tail_; }

  /// Bytes of frames that fit. One header is kept back for the zero that ends a batch.
  [[nodiscard]] std::size_t room() const noexcept {
    return capacity_ - header_bytes - (tail_ - head_);
  }

  /// Maps private memory if the log has none. Call it before next_body().
  void prepare();

  /// The same, but false if there is no memory.
  [[nodiscard]] bool try_prepare() noexcept { return memory_ != nullptr || map_if_possible(); }

  /// Where the next frame's body goes. The caller has checked room().
  [[nodiscard]] std::byte* next_body() const noexcept { return at(tail_) + header_bytes; }

  /// Adds the frame whose body is at next_body().
  void commit(frame_header header) noexcept {
    WEFT_ASSERT(memory_ != nullptr && frame_bytes(header.size) <= room());
    if (tail_ == published_) {
      withheld_ = header;
    } else {
      store(at(tail_), header);
    }
    const auto end = tail_ + frame_bytes(header.size);
    if ((end ^ tail_) >= capacity_) {
      lap_end_ = end;
    }
    tail_ = end;
  }

  void append(frame_header header, const_bytes body);

  /// Makes what was committed visible. False if there was nothing.
  bool publish() noexcept {
    if (published_ == tail_) {
      return false;
    }
    write_header(tail_, {});
    write_header(published_, withheld_);
    published_ = tail_;
    return true;
  }

  /// The longest contiguous stretch of whole published frames that starts at `from`.
  [[nodiscard]] const_bytes run(log_position from) const noexcept { return run(from, published_); }

  [[nodiscard]] const_bytes run(log_position from, log_position to) const noexcept {
    return {at(from), (from < lap_end_ ? std::min(to, lap_end_) : to) - from};
  }

  /// Frees all before `position`, which is at most published().
  void release(log_position position) noexcept {
    WEFT_ASSERT(position <= published_);
    head_ = std::max(head_, position);
  }

  /// Gives the frame at `position` another type and the same length, unless it is freed.
  void retype(log_position position, frame_type type) noexcept;
  void make_tombstone(log_position position) noexcept { retype(position, frame_type::tombstone); }

  /// The published frame at `position`, to be rewritten by a link that has yet to send it.
  [[nodiscard]] std::byte* frame_at(log_position position) const noexcept { return at(position); }

  /// Carries the frames over to zeroed memory that a link lends, or to private memory if null.
  /// `capacity` is that of the lent memory, and is no smaller than the log's unless that is empty.
  void move_to(mapping memory, std::size_t capacity);

  /// Takes a new capacity, a power of two. False if the memory is lent, if there is none to be had,
  /// or if a log that has frames would shrink. Pointers into the log are no longer valid.
  bool resize(std::size_t capacity) noexcept;

  /// Unmaps private memory if the log is empty.
  void trim() noexcept;

private:
  [[nodiscard]] bool map_if_possible() noexcept;
  void adopt(mapping memory, std::size_t capacity) noexcept;

  [[nodiscard]] static std::atomic_ref<std::uint64_t> word(const std::byte* place) noexcept {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(const_cast<std::byte*>(place))};
  }

  [[nodiscard]] std::byte* at(log_position position) const noexcept {
    return memory_.get() + (position & (capacity_ - 1));
  }

  void write_header(log_position position, frame_header header) noexcept {
    word(at(position)).store(std::bit_cast<std::uint64_t>(header), std::memory_order_release);
  }

  mapping memory_;
  std::size_t capacity_;
  log_position head_ = 0;
  log_position published_ = 0;
  log_position tail_ = 0;
  log_position lap_end_ = 0; ///< The end of the last frame that reached the end of the ring.
  frame_header withheld_;
  bool lent_ = false; ///< The memory is a link's.
};

} // namespace weft::detail
