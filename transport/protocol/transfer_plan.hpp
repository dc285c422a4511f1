#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/scattered.hpp"
#include "memreg/remote_range.hpp"
#include "transport/protocol/frame.hpp"

namespace weft::detail {

/// What is behind a weft::transfer. The two ends are runs of bytes of one length, and each is
/// merged by itself, so their spans need not pair up. It never changes, and any thread may read it.
struct transfer_plan {
  [[nodiscard]] const_bytes listed_ranges() const noexcept {
    return std::as_bytes(std::span{remote});
  }

  operation_kind kind = operation_kind::get;
  scattered<mutable_bytes> local; ///< A put only reads it.
  std::vector<remote_range> remote;
};

/// One run of a transfer.
struct transfer_run {
  std::shared_ptr<const transfer_plan> plan;
  std::optional<message_id> notifies{};
  std::vector<std::byte> notification{};
};

} // namespace weft::detail
