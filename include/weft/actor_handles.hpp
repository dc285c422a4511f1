#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <weft/actors.hpp>
#include <weft/byte_stream.hpp>

// Endpoints, streams, queues and NICs as typed CAF actors, which a host can send to and monitor.

namespace weft {
namespace ask {

// For an endpoint's actor, beside ask::send, call, put and get, whose `peer` it does not look at.

/// endpoint::send_tagged, or without a tag, endpoint::post.
struct post {
  std::optional<std::uint64_t> tag{};
  std::vector<std::byte> bytes{};
  operation_options options{};
};

/// endpoint::receive_tagged, or without a pattern, endpoint::receive.
struct receive {
  std::optional<tag_pattern> wanted{};
  std::size_t capacity = 0;
  operation_options options{};
};

struct received {
  receipt about{};
  std::vector<std::byte> bytes{};
};

/// It gives the value that it found. With `expected` it is a compare-and-swap, whatever `op` is.
template <atomic_word T>
struct atomic {
  atomic_op op = atomic_op::add;
  region_descriptor region{};
  std::uint64_t offset = 0;
  T operand = 0;
  std::optional<T> expected{};
  operation_options options{};
};

/// Any operation that has no value, as the endpoint describes it: a transfer, a flush, a loan, a
/// revoke, or a put or get with memory of the host's.
struct start {
  std::optional<pending<void>> operation{};
};

struct open_stream {
  message_id id{};
  operation_options options{};
  stream_limits limits{};
};

/// For an endpoint or a NIC.
struct info {};

/// For an endpoint or a stream.
struct close {};

// For a stream's actor.

/// It is answered with nothing after the last item.
struct read_item {
  operation_options options{};
};

struct write_item {
  std::vector<std::byte> bytes{};
  operation_options options{};
};

// For an unmap queue's actor, beside ask::unmaps, whose `queue` it does not look at.

struct watch {
  std::span<const std::byte> range{};
  std::uint64_t cookie = 0;
};

struct unwatch {
  watch_id id{};
};

} // namespace ask

using stream_actor = caf::typed_actor<
    portable::signature<ask::read_item, ask::answer<std::optional<byte_stream::item>>>,
    portable::signature<ask::write_item, ask::answer<>>,
    portable::signature<ask::close, ask::answer<>>>;

} // namespace weft

// Their order fixes their type ids.
#if CAF_MAJOR_VERSION >= 1
#define WEFT_MESSAGE_TYPE(type)       \
  CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type) \
  CAF_ADD_TYPE_ID(weft_handles, (type))
CAF_BEGIN_TYPE_ID_BLOCK(weft_handles, weft::first_caf_type_id + 28)
#else
#define WEFT_MESSAGE_TYPE(type) CAF_ALLOW_UNSAFE_MESSAGE_TYPE(type)
#endif

WEFT_MESSAGE_TYPE(weft::ask::post)
WEFT_MESSAGE_TYPE(weft::ask::receive)
WEFT_MESSAGE_TYPE(weft::ask::atomic<std::uint32_t>)
WEFT_MESSAGE_TYPE(weft::ask::atomic<std::uint64_t>)
WEFT_MESSAGE_TYPE(weft::ask::atomic<std::int32_t>)
WEFT_MESSAGE_TYPE(weft::ask::atomic<std::int64_t>)
WEFT_MESSAGE_TYPE(weft::ask::start)
WEFT_MESSAGE_TYPE(weft::ask::open_stream)
WEFT_MESSAGE_TYPE(weft::ask::info)
WEFT_MESSAGE_TYPE(weft::ask::close)
WEFT_MESSAGE_TYPE(weft::ask::read_item)
WEFT_MESSAGE_TYPE(weft::ask::write_item)
WEFT_MESSAGE_TYPE(weft::ask::watch)
WEFT_MESSAGE_TYPE(weft::ask::unwatch)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::ask::received>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::uint32_t>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::uint64_t>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::int32_t>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::int64_t>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::stream_actor>)
WEFT_MESSAGE_TYPE(weft::ask::answer<std::optional<weft::byte_stream::item>>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::endpoint_info>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::nic_info>)
WEFT_MESSAGE_TYPE(weft::ask::answer<weft::watch_id>)

#undef WEFT_MESSAGE_TYPE
#if CAF_MAJOR_VERSION >= 1
CAF_END_TYPE_ID_BLOCK(weft_handles)
#endif

namespace weft {

/// It keeps order, waits for credit and limits its unanswered requests as a gateway does.
using endpoint_actor =
    caf::typed_actor<portable::signature<ask::send, ask::answer<>>,
                     portable::signature<ask::call, ask::answer<parcel>>,
                     portable::signature<ask::put, ask::answer<>>,
                     portable::signature<ask::get, ask::answer<std::vector<std::byte>>>,
                     portable::signature<ask::post, ask::answer<>>,
                     portable::signature<ask::receive, ask::answer<ask::received>>,
                     portable::signature<ask::atomic<std::uint32_t>, ask::answer<std::uint32_t>>,
                     portable::signature<ask::atomic<std::uint64_t>, ask::answer<std::uint64_t>>,
                     portable::signature<ask::atomic<std::int32_t>, ask::answer<std::int32_t>>,
                     portable::signature<ask::atomic<std::int64_t>, ask::answer<std::int64_t>>,
                     portable::signature<ask::start, ask::answer<>>,
                     portable::signature<ask::open_stream, ask::answer<stream_actor>>,
                     portable::signature<ask::info, ask::answer<endpoint_info>>,
                     portable::signature<ask::close, ask::answer<>>>;

/// It does not look at the request's `queue`.
using completion_queue_actor =
    caf::typed_actor<portable::signature<ask::completions, ask::answer<>>>;

using unmap_queue_actor = caf::typed_actor<portable::signature<ask::watch, ask::answer<watch_id>>,
                                           portable::signature<ask::unwatch, ask::answer<>>,
                                           portable::signature<ask::unmaps, ask::answer<>>>;

using nic_actor = caf::typed_actor<portable::signature<ask::info, ask::answer<nic_info>>>;

// Each of these gives a new actor on the system's scheduler, in front of the one that runs on a
// shard. So it is good over that one's restarts. It counts as a handle to what it stands for, and
// exits with its own last handle and operation.

/// It is `down` when the endpoint closes: with no reason after an orderly end.
[[nodiscard]] endpoint_actor actor_of(caf::actor_system& system, const endpoint& peer);
[[nodiscard]] stream_actor actor_of(caf::actor_system& system, const byte_stream& stream);

// These are `down` when the runtime of `node` ends.

[[nodiscard]] completion_queue_actor actor_of(caf::actor_system& system, const domain& node,
                                              const completion_queue& queue);
[[nodiscard]] unmap_queue_actor actor_of(caf::actor_system& system, const domain& node,
                                         const unmap_queue& queue);
[[nodiscard]] nic_actor actor_of(caf::actor_system& system, const domain& node, const nic& held);

} // namespace weft
