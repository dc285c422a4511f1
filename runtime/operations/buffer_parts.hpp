#pragma once

#include <memory>

#include <weft/buffer.hpp>

#include "base/scattered.hpp"

namespace weft::detail {

/// What is behind a weft::buffer_list. It never changes.
struct buffer_parts {
  scattered<mutable_bytes> bytes; ///< A list of constant bytes is only read.
  std::shared_ptr<void> owner;
};

/// For bytes that were mutable in the API, or are only read.
[[nodiscard]] inline mutable_bytes writable(const_bytes bytes) noexcept {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// An operation's local memory, be that one span or a list.
[[nodiscard]] inline scattered<mutable_bytes> spans_of(
    const buffer<const std::byte>& local) noexcept {
  return local.parts != nullptr ? local.parts->bytes : scattered{writable(local.bytes)};
}

} // namespace weft::detail
