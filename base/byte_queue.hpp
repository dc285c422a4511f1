#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/bytes.hpp"

namespace weft::detail {

/// Bytes that are added at the end and taken from the front. Clearing keeps the memory.
class byte_queue {
public:
  /// Room for `size` more bytes, which extend() then adds.
  [[nodiscard]] std::byte* prepare(std::size_t size) {
    if (storage_.size() - end_ < size) {
      storage_.resize(std::max(2 * storage_.size(), end_ + size));
    }
    return storage_.data() + end_;
  }

  void extend(std::size_t size) noexcept { end_ += size; }

  void append(const_bytes more) {
    copy_bytes(prepare(more.size()), more);
    extend(more.size());
  }

  void consume(std::size_t size) noexcept { begin_ += size; }
  void clear() noexcept { begin_ = end_ = 0; }

  [[nodiscard]] mutable_bytes bytes() noexcept { return {storage_.data() + begin_, end_ - begin_}; }
  [[nodiscard]] const_bytes bytes() const noexcept {
    return {storage_.data() + begin_, end_ - begin_};
  }
  [[nodiscard]] std::size_t capacity() const noexcept { return storage_.size(); }

private:
  std::vector<std::byte> storage_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

} // namespace weft::detail
