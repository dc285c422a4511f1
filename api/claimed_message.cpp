#include "runtime/endpoint/endpoint_state.hpp"
#include "runtime/matching/message_claim.hpp"

#include <weft/claimed_message.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace weft {

const receipt& claimed_message::info() const noexcept {
  return state_->seen();
}

pending<receipt> claimed_message::receive(buffer<std::byte> target,
                                          const operation_options& options) const {
  auto local = buffer<const std::byte>{target.bytes};
  local.parts = target.parts;
  local.owner = detail::persistently([&] {
    return std::make_shared<detail::claimed_target>(detail::claimed_target{state_, target.owner});
  });
  return pending<receipt>{{.what = detail::opcode::receive_claimed,
                           .peer = detail::endpoint_state::of(info().source).shared_from_this(),
                           .options = options,
                           .local = std::move(local)}};
}

void claimed_message::discard() const {
  state_->discard();
}

} // namespace weft
