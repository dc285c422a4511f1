#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/config.hpp>
#include <caf/fwd.hpp>
#include <caf/typed_actor.hpp>

// Not CAF_VERSION, which is lower in 1.1 than in 0.17.
#if CAF_MAJOR_VERSION >= 1
#include <caf/anon_mail.hpp>
#include <caf/result.hpp>
#include <caf/type_id.hpp>
#else
#include <caf/replies_to.hpp>
#include <caf/send.hpp>
#endif

#include <weft/caf_build.hpp>
#include <weft/weft.hpp>

// For hosts that use CAF themselves. No other header of weft's needs CAF's.
// In CAF 1.x, the library registers its message types when it is loaded.

namespace weft {

static_assert(CAF_MAJOR_VERSION == caf_major_version, "weft was built with another version of CAF");

/// What CAF 0.17 and 1.x spell differently, for code that has to build with both.
namespace portable {

#if CAF_MAJOR_VERSION >= 1

/// One entry in the interface of a caf::typed_actor.
template <class Message, class Answer = void>
using signature = caf::result<Answer>(Message);

/// Sends from no actor, so that any answer is dropped.
template <class Handle, class Message>
void send(const Handle& target, Message message) {
  caf::anon_mail(std::move(message)).send(target);
}

/// Sends from `self`, whose mailbox gets any answer.
template <class Self, class Handle, class Message>
void send(const Self& self, const Handle& target, Message message) {
  self->mail(std::move(message)).send(target);
}

/// Follow it with `.then(...)`, or in a blocking actor with `.receive(...)`.
template <class Self, class Handle, class Timeout, class Message>
[[nodiscard]] auto request(const Self& self, const Handle& target, Timeout timeout,
                           Message message) {
  return self->mail(std::move(message)).request(target, timeout);
}

#else

template <class Message, class Answer = void>
using signature = typename caf::replies_to<Message>::template with<Answer>;

template <class Handle, class Message>
void send(const Handle& target, Message message) {
  caf::anon_send(target, std::move(message));
}

template <class Self, class Handle, class Message>
void send(const Self& self, const Handle& target, Message message) {
  self->send(target, std::move(message));
}

template <class Self, class Handle, class Timeout, class Message>
[[nodiscard]] auto request(const Self& self, const Handle& target, Timeout timeout,
                           Message message) {
  return self->request(target, timeout, std::move(message));
}

#endif

} // namespace portable

/// Starts a runtime whose actors live in `system`, which must outlive it. They still run on weft's
/// shards and not on the system's scheduler.
[[nodiscard]] result<runtime> start_runtime(caf::actor_system& system,
                                            const runtime_options& options = {});

/// A subscriber that sends each batch to an actor, as in `queue.subscribe(weft::to_actor(handle))`.
/// The actor takes a `weft::batch<T>`.
template <class Handle>
[[nodiscard]] auto to_actor(Handle target) {
  return [target = std::move(target)]<class T>(batch<T> items) {
    portable::send(target, std::move(items));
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

namespace detail {

/// Brings a shard's news to the gateway, since only an actor itself may keep its promises.
struct gateway_step {
  std::function<void()> run;
};

} // namespace detail
} // namespace weft

// These never leave the process, so they need no serialisation. Their order fixes their type ids.
#if CAF_MAJOR_VERSION >= 1
#define WEFT_MESSAGE_TYPE(type)       \
  CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type) \
  CAF_ADD_TYPE_ID(weft_messages, (type))
CAF_BEGIN_TYPE_ID_BLOCK(weft_messages, weft::first_caf_type_id)
#else
#define WEFT_MESSAGE_TYPE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)
#endif

WEFT_MESSAGE_TYPE(weft::ask::listen)
WEFT_MESSAGE_TYPE(weft::ask::connect)
WEFT_MESSAGE_TYPE(weft::ask::send)
WEFT_MESSAGE_TYPE(weft::ask::call)
WEFT_MESSAGE_TYPE(weft::ask::put)
WEFT_MESSAGE_TYPE(weft::ask::get)
WEFT_MESSAGE_TYPE(weft::ask::messages)
WEFT_MESSAGE_TYPE(weft::ask::calls)
WEFT_MESSAGE_TYPE(weft::ask::events)
WEFT_MESSAGE_TYPE(weft::ask::completions)
WEFT_MESSAGE_TYPE(weft::ask::unmaps)
WEFT_MESSAGE_TYPE(weft::ask::answer<void>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::address>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::endpoint>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::parcel>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::vector<std::byte>>)
WEFT_MESSAGE_TYPE(weft::batch<weft::delivered_message>)
WEFT_MESSAGE_TYPE(weft::batch<weft::request>)
WEFT_MESSAGE_TYPE(weft::batch<weft::endpoint_event>)
WEFT_MESSAGE_TYPE(weft::batch<weft::full_entry>)
WEFT_MESSAGE_TYPE(weft::batch<weft::unmap_event>)
WEFT_MESSAGE_TYPE(weft::detail::gateway_step)
WEFT_MESSAGE_TYPE(weft::batch<weft::incoming>)

#undef WEFT_MESSAGE_TYPE
#if CAF_MAJOR_VERSION >= 1
CAF_END_TYPE_ID_BLOCK(weft_messages)
#endif

namespace weft {

/// A domain as a typed actor.
///
/// An operation is answered when it completes, so a caller that waits for its answers is under back
/// pressure. Operations on one endpoint start in the order of their requests, and wait here for
/// credit; their time-outs count from their start. Past 4,096 unanswered ones on an endpoint, a
/// request for that endpoint is answered `would_block`.
///
/// This list is fixed. More requests would come as an extension of it, with its own spawn function.
using gateway = caf::typed_actor<portable::signature<ask::listen, ask::answer<address>>,
                                 portable::signature<ask::connect, ask::answer<endpoint>>,
                                 portable::signature<ask::send, ask::answer<>>,
                                 portable::signature<ask::call, ask::answer<parcel>>,
                                 portable::signature<ask::put, ask::answer<>>,
                                 portable::signature<ask::get, ask::answer<std::vector<std::byte>>>,
                                 portable::signature<ask::messages, ask::answer<>>,
                                 portable::signature<ask::calls, ask::answer<>>,
                                 portable::signature<ask::events, ask::answer<>>,
                                 portable::signature<ask::completions, ask::answer<>>,
                                 portable::signature<ask::unmaps, ask::answer<>>>;

/// It runs on the system's scheduler, and exits with its last handle and operation.
/// `await_all_actors_done()` waits neither for it nor for any other actor of weft's.
[[nodiscard]] gateway spawn_gateway(caf::actor_system& system, const domain& served);

} // namespace weft
