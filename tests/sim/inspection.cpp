#include "sim/inspection.hpp"

#include <array>

#include "runtime/session/session_state.hpp"

namespace weft::sim {
namespace {

detail::endpoint_state& state_of(const endpoint& peer) {
  return detail::endpoint_state::of(peer).current();
}

} // namespace

const char* name_of(entry_path path) {
  constexpr auto names = std::array{"written at once", "waited for room",
                                    "queued by the shard's thread", "queued by another thread"};
  return names.at(static_cast<std::size_t>(path));
}

entry_watch::entry_watch(const endpoint& peer)
    : peer_{&peer}, was_clear_{state_of(peer).queue().is_clear()} {}

entry_path entry_watch::path() const {
  auto& state = state_of(*peer_);
  if (state.queue().is_clear()) {
    return entry_path::written_at_once;
  }
  if (!state.loop().owner().is_shards_thread()) {
    return entry_path::queued_from_afar;
  }
  return was_clear_ ? entry_path::waits_for_room : entry_path::queued_behind;
}

bool has_grown_window(const endpoint& peer) {
  auto& owned = state_of(peer).owned();
  return !owned.ended() && owned.protocol().out().log().capacity() > detail::min_window_bytes;
}

const void* queue_of(const endpoint& peer) {
  return &state_of(peer).queue();
}

bool holds_callbacks(const endpoint& peer) {
  return !state_of(peer).owned().host().gate().is_empty();
}

} // namespace weft::sim
