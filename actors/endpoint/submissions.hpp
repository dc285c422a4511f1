#pragma once

#include <cstddef>
#include <vector>

#include "transport/protocol/outbound.hpp"

namespace weft::detail {

/// Operations that were accepted but have not entered a session, in order. Small messages lie end
/// to end in one buffer, so a batch of them costs no allocation.
class submissions {
public:
  /// `write` fills in the body. If any of these throws, the queue and `waiting` stay as they were.
  template <class Write>
  void add_small(frame_header header, const Write& write, operation& waiting) {
    write(make_room(frame_bytes(header.size)) + header_bytes);
    if (waiting.tracked()) {
      extras_.make_room();
      add(header, {std::move(waiting)});
    } else {
      add_frame(header);
    }
  }

  void add_large(frame_header header, const_bytes envelope, large_source source,
                 operation& waiting);
  void add_absolution(std::shared_ptr<const message_number> put);
  void add_flush(operation& waiting);

  /// Moves all of `later` to the end of this.
  void append(submissions& later);

  /// Moves what fits into `out`, which may be null. It stops at an operation that is overdue.
  void drain_into(outbound* out, const std::function<time_point()>& clock);

  [[nodiscard]] errc forbidden_gap(time_point now) const;

  /// Fails what is overdue.
  void expire(time_point now, session_host& host);

  /// Fails all, and gives the number of messages.
  std::uint64_t abort(const error& cause, session_host& host);

  /// When expire() next has work; the past if something is cancelled.
  [[nodiscard]] time_point next_deadline() const;

  /// Roughly the memory that it holds.
  [[nodiscard]] std::size_t weight() const noexcept { return weight_; }
  [[nodiscard]] std::size_t operations() const noexcept { return extras_.size(); }
  [[nodiscard]] bool empty() const noexcept { return begin_ == end_; }

  /// Gives memory back if it is empty.
  void trim();

private:
  /// What a frame has beside its bytes, if anything.
  struct extra {
    operation op{};
    large_source source{};
    std::size_t weight = 0;
    bool expired = false;
    /// A put that has expired still goes, as a tombstone. This tells its absolution its number.
    std::shared_ptr<message_number> expired_put{};
    std::shared_ptr<const message_number> absolved{};
  };

  [[nodiscard]] std::byte* make_room(std::size_t size);
  void add_frame(frame_header header) noexcept;
  void add(frame_header header, extra&& more);
  void pop(frame_header header);
  [[nodiscard]] bool enter(outbound& out, frame_header header, extra* more);

  std::vector<std::byte> frames_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  fifo<extra> extras_;
  std::size_t weight_ = 0;
};

} // namespace weft::detail
