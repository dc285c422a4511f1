#pragma once

#include <span>

#include "support/node.hpp"

namespace weft::test {

/// Moves large messages from and into memory that the test chooses.
class transfers {
public:
  transfers(const node& sender, const node& receiver) {
    receiver->on_message(
        spare_id, [](message /*in place*/) {},
        [target = target_](const endpoint& /*from*/, std::size_t /*size*/) {
          return result<receive_buffer>{{target.get()}};
        });
    peer = sender.connect(receiver.listen());
  }

  /// Writes a new pattern to `source`, sends it, and says whether that is what `target` then has.
  [[nodiscard]] bool arrives(std::span<std::byte> source, std::span<std::byte> target) {
    fill(source, {0, ++count_});
    target_.set(target);
    if (const auto failure = deliver(peer, spare_id, source)) {
      fail(failure.message());
    }
    return matches(target, {0, count_});
  }

  endpoint peer;

private:
  watched<std::span<std::byte>> target_;
  std::uint32_t count_ = 0;
};

} // namespace weft::test
