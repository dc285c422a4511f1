#include "transport/protocol/frame_log.hpp"

#include <new>
#include <utility>

namespace weft::detail {

void frame_log::prepare() {
  if (!memory_) {
    memory_ = map_private(memory_bytes(capacity_));
  }
}

bool frame_log::map_if_possible() noexcept {
  try {
    prepare();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void frame_log::append(frame_header header, const_bytes body) {
  prepare();
  copy_bytes(next_body(), body);
  commit(header);
}

void frame_log::retype(log_position position, frame_type type) noexcept {
  if (position == published_) {
    withheld_.type = type;
  } else if (position >= head_) {
    // One byte changes, so a link that is sending or reading the frame sees one form or the other.
    auto header = load<frame_header>(at(position));
    header.type = type;
    write_header(position, header);
  }
}

// A larger ring ends only where the smaller one does too, so lap_end_ serves for both.
void frame_log::adopt(mapping memory, std::size_t capacity) noexcept {
  WEFT_ASSERT(empty() || capacity >= capacity_);
  for (auto from = head_; from < tail_;) {
    const auto stretch = run(from, tail_);
    copy_bytes(memory.get() + (from & (capacity - 1)), stretch);
    from += stretch.size();
  }
  memory_ = std::move(memory);
  capacity_ = capacity;
}

void frame_log::move_to(mapping memory, std::size_t capacity) {
  const bool lent = memory != nullptr;
  if (lent) {
    adopt(std::move(memory), capacity);
  } else if (lent_) {
    adopt(empty() ? nullptr : map_private(memory_bytes(capacity_)), capacity_);
  }
  lent_ = lent;
}

bool frame_log::resize(std::size_t capacity) noexcept {
  if (lent_ || (capacity < capacity_ && !empty())) {
    return false;
  }
  try {
    adopt(empty() ? nullptr : map_private(memory_bytes(capacity)), capacity);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void frame_log::trim() noexcept {
  if (empty() && !lent_) {
    memory_.reset();
  }
}

} // namespace weft::detail
