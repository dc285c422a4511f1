#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <weft/pending.hpp>

namespace weft {

namespace detail {
class message_claim;
}

/// A message that domain::claim or endpoint::claim has taken out of matching, as MPI_Mprobe does.
///
///     if (const auto next = node.claim(weft::tag_pattern{7})) {
///       auto bytes = std::vector<std::byte>(next->info().size);
///       auto got = next->receive(bytes).wait();
///     }
///
/// Copies name the same message, and the last to be destroyed discards it if nothing has received
/// it. Any thread.
class claimed_message {
public:
  /// What probe() would have said.
  [[nodiscard]] const receipt& info() const noexcept;

  /// Only one receive can be started. If it is cancelled or times out, the message is discarded. A
  /// message that was still at its sender when that gave it up, or when its session ended, fails
  /// with `cancelled`.
  [[nodiscard]] pending<receipt> receive(buffer<std::byte> target,
                                         const operation_options& options = {}) const;

  /// Drops it. Its send succeeds, and bytes that are still at the sender never move.
  void discard() const;

private:
  friend class detail::message_claim;
  claimed_message() noexcept = default;

  std::shared_ptr<detail::message_claim> state_;
};

} // namespace weft
