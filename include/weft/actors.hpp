#pragma once

#include <utility>

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/fwd.hpp>
#include <caf/send.hpp>

#include <weft/runtime.hpp>

// For hosts that use CAF themselves. No other header of weft's needs CAF's.

namespace weft {

/// Starts a runtime whose actors live in `system`, which must outlive it. They still run on weft's
/// shards and not on the system's scheduler.
[[nodiscard]] result<runtime> start_runtime(caf::actor_system& system,
                                            const runtime_options& options = {});

/// A subscriber that sends each batch to an actor, as in `queue.subscribe(weft::to_actor(handle))`.
/// The actor takes a `weft::batch<T>`.
template <class Handle>
[[nodiscard]] auto to_actor(Handle target) {
  return [target = std::move(target)]<class T>(batch<T> items) {
    caf::anon_send(target, std::move(items));
  };
}

} // namespace weft

// These never leave the process, so they need no serialisation.
template <class T>
struct caf::allowed_unsafe_message_type<weft::batch<T>> : std::true_type {};
