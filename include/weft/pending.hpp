#pragma once

#include <atomic>
#include <coroutine>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

#include <weft/call.hpp>
#include <weft/endpoint.hpp>

namespace weft {

/// A message that a receive got, or that a probe saw.
struct receipt {
  endpoint source{};
  std::size_t size = 0;
  std::uint64_t tag = 0;
  std::optional<std::uint64_t> data{}; ///< The sender's operation_options::data.
  bool is_put = false; ///< A put with remote data spent the receive, and left its buffer alone.
  /// `source` has been reset since the message came. A receive on an endpoint that says so was
  /// itself posted before that reset.
  bool from_earlier_session = false;
  /// With operation_options::allow_truncation: how many of `size` bytes are not in the buffer. Of a
  /// large message that does not fit, that may be all.
  std::size_t overflow = 0;
};

/// As weft::completion, for an operation that has a value.
template <class T>
using callback = std::conditional_t<std::is_void_v<T>, completion, std::function<void(result<T>)>>;

namespace detail {

class domain_state;
class encoded;

using any_callback = std::variant<std::monostate, completion, callback<parcel>, callback<receipt>,
                                  callback<std::uint32_t>, callback<std::uint64_t>,
                                  callback<std::int32_t>, callback<std::int64_t>>;

enum class opcode : std::uint8_t {
  message,
  post,
  tagged,
  put,
  get,
  atomic,
  call,
  flush,
  receive,
  receive_tagged,
  revoke,
  receive_claimed,
  transfer,
  lend,
};

/// Describes any operation. A host's code lays it out, so a change to it takes a new soname.
struct operation_request {
  opcode what = opcode::message;
  std::uint8_t width = 0; ///< Of an atomic, in bytes.
  message_id id{};
  std::shared_ptr<endpoint_state> peer{};
  operation_options options{};
  buffer<const std::byte> local{};
  std::uint64_t first = 0; ///< A tag, an operand or a generation.
  /// An ignore mask, or what a compare-and-swap expects. For a send or a put, 1 if it is to end
  /// when its buffer is free.
  std::uint64_t second = 0;
  region_descriptor region{};
  std::uint64_t offset = 0;
  std::optional<std::span<const put_part>> put_parts{};
  std::optional<std::span<const get_part>> get_parts{};
  std::shared_ptr<domain_state> home{}; ///< If there is no peer.
};

/// The one way in. `done` is moved from only if the operation is accepted.
[[nodiscard]] result<> start(const operation_request& wanted, any_callback& done);

/// The same, but waits for room in place of `would_block`.
[[nodiscard]] result<> start_patiently(operation_request wanted, any_callback done);

/// What a blocked thread waits on. A host's code lays it out too.
struct completion_signal {
  std::atomic<std::uint32_t> state{0};
};

/// As start_patiently(), and blocks until `done` has signalled `ended`.
[[nodiscard]] result<> start_and_wait(const operation_request& wanted, any_callback& done,
                                      completion_signal& ended);

/// `ended` may be gone as soon as this is called.
void signal_completion(completion_signal& ended) noexcept;

} // namespace detail

/// An operation that is described and not yet started. The usual ways to start it are:
///
///     peer.call(id, key).then([](weft::result<weft::parcel> reply) { ... });
///     peer.call(id, key, {.context = 7}).submit();
///     auto reply = peer.call(id, key).wait();
///     auto reply = co_await peer.call(id, key);
///
/// Leave its buffers alone until it completes; weft keeps one that is a temporary container.
/// then() and submit() have copied what a small send, put or call reads when they return. A receive
/// never waits for room: it says `would_block`.
template <class T>
class [[nodiscard]] pending {
public:
  using value_type = T;

  // These two are weft's own: a host gets a pending from an endpoint, a domain or a region.
  explicit pending(detail::operation_request wanted) noexcept : request_{std::move(wanted)} {}

  /// Spares the move of the request that `make` gives.
  template <class Make>
  pending(std::in_place_t /*unused*/, const Make& make) : request_{make()} {}

  /// For a send or a put: its success then means only that its buffer may be used again. A small
  /// one ends without a round trip, and if the peer turns it down, that is a `send_failed` event. A
  /// large one ends as usual, since the peer reads it in place. Other operations are unchanged.
  [[nodiscard]] pending until_buffer_free() &&
        requires std::is_void_v<T>
  {
    request_.second = request_.what <= detail::opcode::put ? 1 : request_.second;
    return std::move(*this);
  }

  /// Says `would_block` if there is no room now. After an error `done` never runs.
  [[nodiscard]] result<> then(callback<T> done) const {
    auto any = done ? erase(std::move(done)) : detail::any_callback{};
    return detail::start(request_, any);
  }

  template <detail::move_only Done>
  [[nodiscard]] result<> then(Done done) const {
    return then(callback<T>{detail::shared_function(std::move(done))});
  }

  /// As then(), but waits for room as `co_await` does, and so may read even a small buffer until it
  /// completes. Nothing bounds the number of operations that wait: that is left to the caller.
  [[nodiscard]] result<> enqueue(callback<T> done) const {
    return detail::start_patiently(request_,
                                   done ? erase(std::move(done)) : detail::any_callback{});
  }

  /// For an adapter that adds a stop token or a time-out.
  [[nodiscard]] operation_options& options() noexcept { return request_.options; }

  /// Without a callback: its end goes to the bound queue or counter. With nothing bound, a failure
  /// is an endpoint event, and a flush tells when it is over; a receive is refused.
  [[nodiscard]] result<> submit() const {
    auto none = detail::any_callback{};
    return detail::start(request_, none);
  }

  /// Blocks for room and then for the result, and meanwhile does the shard's I/O if no other thread
  /// does. In a handler, or on the thread of a `host_turned` shard, it says `would_deadlock`.
  [[nodiscard]] result<T> wait() const {
    auto outcome = std::optional<result<T>>{};
    auto ended = detail::completion_signal{};
    auto done = erase([&outcome, &ended](result<T> value) {
      outcome.emplace(std::move(value));
      detail::signal_completion(ended);
    });
    if (auto started = detail::start_and_wait(request_, done, ended); !started) {
      return tl::unexpected{std::move(started.error())};
    }
    return std::move(*outcome);
  }

  class awaiter {
  public:
    explicit awaiter(detail::operation_request wanted) noexcept : request_{std::move(wanted)} {}

    [[nodiscard]] bool await_ready() const noexcept { return false; }
    [[nodiscard]] result<T> await_resume() { return std::move(*outcome_); }

    bool await_suspend(std::coroutine_handle<> waiting) {
      const auto started =
          detail::start_patiently(std::move(request_), erase([this, waiting](result<T> value) {
                                    outcome_.emplace(std::move(value));
                                    waiting.resume();
                                  }));
      if (!started) { // Otherwise it may have been resumed by now, and this be gone.
        outcome_.emplace(tl::unexpect, started.error());
      }
      return started.has_value();
    }

  private:
    detail::operation_request request_;
    std::optional<result<T>> outcome_;
  };

  /// Waits for room, and resumes on the endpoint's shard. If the operation is refused outright, the
  /// coroutine goes on where it is. Do not destroy it while it waits: cancel the operation.
  [[nodiscard]] awaiter operator co_await() const { return awaiter{request_}; }

private:
  friend class detail::encoded;

  [[nodiscard]] static detail::any_callback erase(callback<T>&& done) {
    return detail::any_callback{std::in_place_type<callback<T>>, std::move(done)};
  }

  detail::operation_request request_;
};

} // namespace weft
