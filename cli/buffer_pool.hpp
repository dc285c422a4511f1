#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <weft/message.hpp>

namespace weft::cli {

/// A bounded set of buffers for large messages, each made when it is first needed. A buffer is free
/// when only the pool owns it. Not thread-safe, and neither is dropping an owner.
class buffer_pool {
public:
  buffer_pool(std::size_t count, std::size_t buffer_bytes)
      : count_{count}, buffer_bytes_{buffer_bytes} {}

  /// Makes every buffer now, so that supply() never allocates.
  void fill() {
    while (buffer_bytes_ >= large_message_bytes && buffers_.size() < count_) {
      buffers_.push_back(std::make_shared<buffer>(buffer_bytes_));
    }
  }

  /// What a buffer_supplier answers.
  [[nodiscard]] result<receive_buffer> supply(std::size_t size) {
    if (size > buffer_bytes_) {
      return tl::unexpected{error{errc::message_too_large}};
    }
    auto free = std::ranges::find_if(buffers_, [](auto& each) { return each.use_count() == 1; });
    if (free == buffers_.end()) {
      if (buffers_.size() == count_) {
        return tl::unexpected{error{errc::would_block}};
      }
      free = buffers_.insert(free, std::make_shared<buffer>(buffer_bytes_));
    }
    return receive_buffer{.bytes = **free, .owner = *free};
  }

  /// Keeps a delivered message's buffer from being supplied again. Null if it is not the pool's.
  [[nodiscard]] std::shared_ptr<void> owner_of(std::span<const std::byte> bytes) const {
    const auto found =
        std::ranges::find_if(buffers_, [&](auto& each) { return each->data() == bytes.data(); });
    return found == buffers_.end() ? nullptr : *found;
  }

private:
  using buffer = std::vector<std::byte>;

  std::size_t count_;
  std::size_t buffer_bytes_;
  std::vector<std::shared_ptr<buffer>> buffers_;
};

} // namespace weft::cli
