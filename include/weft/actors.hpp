#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/fwd.hpp>
#include <caf/replies_to.hpp>
#include <caf/send.hpp>
#include <caf/typed_actor.hpp>

#include <weft/weft.hpp>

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

/// The requests that a gateway takes. Each owns its bytes, and is answered with an `ask::answer`.
namespace ask {

template <class T = void>
struct answer {
  result<T> outcome{};
};

struct listen {
  std::string where{};
};

struct connect {
  std::string where{};
  connect_options options{};
};

struct send {
  endpoint peer{};
  message_id id{};
  std::vector<std::byte> bytes{};
  operation_options options{};
};

struct call {
  endpoint peer{};
  message_id id{};
  std::vector<std::byte> bytes{};
  operation_options options{};
};

struct put {
  endpoint peer{};
  std::vector<std::byte> bytes{};
  region_descriptor region{};
  std::uint64_t offset = 0;
  operation_options options{};
};

struct get {
  endpoint peer{};
  std::size_t size = 0;
  region_descriptor region{};
  std::uint64_t offset = 0;
  operation_options options{};
};

// Give these a `to_actor(self)`.

struct messages {
  message_id id{};
  subscriber<delivered_message> target{};
};

struct calls {
  message_id id{};
  subscriber<request> target{};
};

struct events {
  subscriber<endpoint_event> target{};
};

struct completions {
  completion_queue queue{};
  subscriber<full_entry> target{};
};

struct unmaps {
  unmap_queue queue{};
  subscriber<unmap_event> target{};
};

} // namespace ask
} // namespace weft

// These never leave the process, so they need no serialisation.
template <class T>
struct caf::allowed_unsafe_message_type<weft::batch<T>> : std::true_type {};
template <class T>
struct caf::allowed_unsafe_message_type<weft::ask::answer<T>> : std::true_type {};
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::listen)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::connect)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::send)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::call)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::put)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::get)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::messages)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::calls)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::events)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::completions)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(weft::ask::unmaps)

namespace weft {

/// A domain as a typed actor.
///
/// An operation is answered when it completes, so a caller that waits for its answers is under back
/// pressure. Operations on one endpoint start in the order of their requests, and wait here for
/// credit; their time-outs count from their start. Past `max_gateway_operations` unanswered ones,
/// a request is answered `would_block`.
using gateway =
    caf::typed_actor<caf::replies_to<ask::listen>::with<ask::answer<address>>,
                     caf::replies_to<ask::connect>::with<ask::answer<endpoint>>,
                     caf::replies_to<ask::send>::with<ask::answer<>>,
                     caf::replies_to<ask::call>::with<ask::answer<parcel>>,
                     caf::replies_to<ask::put>::with<ask::answer<>>,
                     caf::replies_to<ask::get>::with<ask::answer<std::vector<std::byte>>>,
                     caf::replies_to<ask::messages>::with<ask::answer<>>,
                     caf::replies_to<ask::calls>::with<ask::answer<>>,
                     caf::replies_to<ask::events>::with<ask::answer<>>,
                     caf::replies_to<ask::completions>::with<ask::answer<>>,
                     caf::replies_to<ask::unmaps>::with<ask::answer<>>>;

inline constexpr std::size_t max_gateway_operations = 4096;

/// It runs on the system's scheduler, and exits with its last handle and operation.
[[nodiscard]] gateway spawn_gateway(caf::actor_system& system, const domain& served);

} // namespace weft
