#pragma once

#include <algorithm>
#include <new>
#include <vector>

#include <weft/buffer.hpp>

#include "memreg/remote_range.hpp"
#include "transport/protocol/frame.hpp"

namespace weft::detail {

/// The ranges of the peer's next transfer. A transfer can have more ranges than a frame holds, so
/// they come in control frames directly before the put or the get.
class range_list {
public:
  static constexpr std::size_t max_frame_bytes = 1024 * sizeof(remote_range);

  void set_limit(std::size_t bytes) noexcept { limit_bytes_ = std::min(limit_bytes_, bytes); }

  /// Takes the body of such a frame. A failure is the transfer's, and not the frame's.
  void add(const_bytes ranges, bool is_first) noexcept {
    if (is_first) {
      clear();
    }
    if (ranges.size() % sizeof(remote_range) != 0) {
      fail_with(errc::protocol_error);
    } else if (bytes_.size() + ranges.size() > limit_bytes_) {
      fail_with(errc::message_too_large);
    } else if (failure_ == errc::none) {
      try {
        bytes_.insert(bytes_.end(), ranges.begin(), ranges.end());
      } catch (const std::bad_alloc&) {
        fail_with(errc::system_error);
      }
    }
  }

  /// Keeps the memory for the next list, until trim().
  void clear() noexcept {
    bytes_.clear();
    failure_ = errc::none;
  }

  void trim() noexcept {
    if (bytes_.empty()) {
      bytes_ = decltype(bytes_){};
    }
  }

  [[nodiscard]] const_bytes bytes() const noexcept { return bytes_; }

  /// Why the transfer has to be refused, or `none`.
  [[nodiscard]] errc failure() const noexcept { return failure_; }

private:
  void fail_with(errc why) noexcept {
    bytes_ = decltype(bytes_){};
    failure_ = why;
  }

  std::vector<std::byte> bytes_;
  std::size_t limit_bytes_ = max_transfer_ranges * sizeof(remote_range);
  errc failure_ = errc::none;
};

} // namespace weft::detail
