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

void frame_log::make_tombstone(log_position position) noexcept {
  if (position == published_) {
    withheld_.type = frame_type::tombstone;
  } else if (position >= head_) {
    // One byte changes, so a link that is sending or reading the frame sees one form or the other.
    auto header = load<frame_header>(at(position));
    header.type = frame_type::tombstone;
    write_header(position, header);
  }
}

void frame_log::move_to(mapping memory) {
  const bool lent = memory != nullptr;
  if (!lent && !lent_) {
    return;
  }
  if (!lent && !empty()) {
    memory = map_private(memory_bytes(capacity_));
  }
  for (auto from = head_; from < tail_;) {
    const auto stretch = run(from, tail_);
    copy_bytes(memory.get() + (from & (capacity_ - 1)), stretch);
    from += stretch.size();
  }
  memory_ = std::move(memory);
  lent_ = lent;
}

void frame_log::trim() noexcept {
  if (empty() && !lent_) {
    memory_.reset();
  }
}

} // namespace weft::detail
