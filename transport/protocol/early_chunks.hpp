#pragma once

#include <map>
#include <new>
#include <vector>

#include "transport/protocol/frame.hpp"

namespace weft::detail {

/// Keeps the starts of large messages that have come before their target buffers.
///
/// That is rare, since chunks come in the order of their messages. But on a long path, asking for
/// them again would cost a round trip for every few messages.
class early_chunks {
public:
  /// The most that all of them may take together.
  void set_limit(std::size_t bytes) noexcept { limit_bytes_ = bytes; }

  /// Where the chunk goes. Empty if it does not follow what is kept, or there is no room.
  [[nodiscard]] mutable_bytes room_for(const incoming_chunk& chunk) noexcept {
    try {
      auto& kept = kept_[chunk.place.message];
      const auto end = kept.landed + chunk.size;
      const auto more = end - std::min(end, kept.bytes.size());
      if (chunk.place.offset != kept.landed || total_bytes_ + more > limit_bytes_) {
        return {};
      }
      kept.bytes.resize(kept.bytes.size() + more);
      total_bytes_ += more;
      return std::span{kept.bytes}.subspan(kept.landed, chunk.size);
    } catch (const std::bad_alloc&) {
      return {};
    }
  }

  void note_landed(transfer_id id, std::size_t size) noexcept {
    if (const auto found = kept_.find(id); found != kept_.end()) {
      found->second.landed += size;
    }
  }

  /// What has landed of that message.
  [[nodiscard]] const_bytes find(transfer_id id) const noexcept {
    const auto found = kept_.find(id);
    return found == kept_.end() ? const_bytes{}
                                : std::span{found->second.bytes}.first(found->second.landed);
  }

  void remove(transfer_id id) noexcept {
    if (const auto found = kept_.find(id); found != kept_.end()) {
      total_bytes_ -= found->second.bytes.size();
      kept_.erase(found);
    }
  }

  void clear() noexcept {
    kept_.clear();
    total_bytes_ = 0;
  }

private:
  struct message_start {
    std::vector<std::byte> bytes;
    std::size_t landed = 0;
  };

  std::map<transfer_id, message_start> kept_;
  std::size_t total_bytes_ = 0;
  std::size_t limit_bytes_ = 0;
};

} // namespace weft::detail
