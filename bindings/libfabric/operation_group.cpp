#include "operation_group.hpp"

#include <array>
#include <bit>

namespace weft::libfabric {

operation_group::state::~state() {
  if (has_started) {
    guarded([this] {
      told->report_transmit(context, has_failed ? tl::unexpected{failure} : result<>{});
      return 0;
    });
  }
}

void operation_group::state::note_failure(const error& why) {
  if (!has_failed.exchange(true)) {
    failure = why;
  }
}

result<> operation_group::add_remote_data(const weft::endpoint& peer, const remote_data& sent) {
  return add(peer.deliver(message_ids::remote_data,
                          std::bit_cast<std::array<std::byte, sizeof sent>>(sent)));
}

} // namespace weft::libfabric
