#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <weft/batch.hpp>
#include <weft/call.hpp>
#include <weft/endpoint.hpp>

// Copies of a queue, a counter or a wait set name the same one, and any thread may use them. A
// blocking wait says `timed_out`, `cancelled` after wake(), `closed` once the runtime is gone, and
// `would_deadlock` inside a handler, or on the thread that turns a `host_turned` shard.

namespace weft {

namespace detail {
class completion_queue_state;
class counter_state;
class wait_set_state;
struct handle_access;
} // namespace detail

/// Bits of msg_entry::flags. The values are fixed and the list is open.
namespace entry_flag {
inline constexpr std::uint32_t send = 1U << 0U;
inline constexpr std::uint32_t receive = 1U << 1U;
inline constexpr std::uint32_t tagged = 1U << 2U; ///< Beside `send` or `receive`.
inline constexpr std::uint32_t put = 1U << 3U;
inline constexpr std::uint32_t get = 1U << 4U;
inline constexpr std::uint32_t atomic = 1U << 5U;
inline constexpr std::uint32_t call = 1U << 6U;
inline constexpr std::uint32_t remote_put = 1U << 7U;      ///< With `receive` if it spent one.
inline constexpr std::uint32_t remote_data = 1U << 8U;     ///< `data` is the peer's.
inline constexpr std::uint32_t earlier_session = 1U << 9U; ///< See receipt::from_earlier_session.
inline constexpr std::uint32_t flush = 1U << 10U;
inline constexpr std::uint32_t revoke = 1U << 11U;
} // namespace entry_flag

// The formats nest, and a read takes the one that its array has.

struct context_entry {
  std::uint64_t context = 0; ///< operation_options::context.
};

struct msg_entry : context_entry {
  std::uint32_t flags = 0;
  std::size_t length = 0;
};

struct data_entry : msg_entry {
  std::byte* buffer = nullptr; ///< Where a receive or a peer's put landed.
  std::uint64_t data = 0;      ///< Remote data, or the value that an atomic found.
};

struct tagged_entry : data_entry {
  std::uint64_t tag = 0; ///< Of a message that was received.
};

struct full_entry : tagged_entry {
  endpoint source{};                     ///< Of a receive or a peer's put.
  std::shared_ptr<const parcel> reply{}; ///< Of a call.
  error failure{};
  std::size_t overflow = 0; ///< For `truncated`: the bytes that did not fit.
};

template <class T>
concept entry_format =
    std::same_as<T, context_entry> || std::same_as<T, msg_entry> || std::same_as<T, data_entry> ||
    std::same_as<T, tagged_entry> || std::same_as<T, full_entry>;

enum class wait_object : std::uint8_t {
  automatic = 0,  ///< weft's choice.
  none = 1,       ///< Only polled: a blocking wait says `invalid_argument`.
  descriptor = 2, ///< Also has a descriptor for the host's epoll.
  condition = 3,  ///< Waits on a mutex and a condition variable.
};

struct queue_options {
  /// Entries, with those that operations in flight may still add. From 1 to 2^24.
  std::size_t capacity = 4096;
  wait_object wait = wait_object::automatic;
  std::size_t shard = 0; ///< Of its actor.
};

/// It never overruns: an operation that could not have its entry is refused with `would_block`, and
/// a peer's put with remote data waits. It closes with its last handle.
class completion_queue {
public:
  completion_queue() noexcept = default;

  /// Never blocks, and gives the number read. Says `error_pending` while a failure is in the queue.
  template <entry_format Entry>
  [[nodiscard]] result<std::size_t> read(std::span<Entry> entries) const;

  /// The oldest failure, if there is one.
  [[nodiscard]] std::optional<full_entry> read_error() const;

  /// Blocks until there is an entry or a failure.
  [[nodiscard]] result<> wait(duration timeout) const;

  /// Ends the waits under way, or if there are none, the next.
  void wake() const;

  /// Readable while the queue is not empty; -1 without wait_object::descriptor.
  [[nodiscard]] int descriptor() const noexcept;

  /// Has entries and failures pushed to `target` from now on, or with an empty one, no longer.
  void subscribe(subscriber<full_entry> target) const;

  explicit operator bool() const noexcept { return state_ != nullptr; }

private:
  friend struct detail::handle_access;

  std::shared_ptr<detail::completion_queue_state> state_;
};

struct counter_values {
  std::uint64_t successes = 0;
  std::uint64_t errors = 0;
};

/// Counts the operations that end, whether or not they have an entry.
class completion_counter {
public:
  completion_counter() noexcept = default;

  [[nodiscard]] counter_values read() const;

  /// Blocks until there are `threshold` successes. Says `error_pending` at an error that neither
  /// read() nor a wait has shown yet.
  [[nodiscard]] result<> wait(std::uint64_t threshold, duration timeout) const;
  void wake() const;

  /// Readable from a change until read(); -1 without wait_object::descriptor.
  [[nodiscard]] int descriptor() const noexcept;

  explicit operator bool() const noexcept { return state_ != nullptr; }

private:
  friend struct detail::handle_access;

  std::shared_ptr<detail::counter_state> state_;
};

/// Waits on several queues and counters at once, whatever their own wait objects.
class wait_set {
public:
  /// Gives the member's index, counting from 0.
  std::size_t add(const completion_queue& member) const;   // NOLINT(modernize-use-nodiscard)
  std::size_t add(const completion_counter& member) const; // NOLINT(modernize-use-nodiscard)

  /// Gives the queues that are not empty, and the counters that have changed since their read().
  [[nodiscard]] result<std::vector<std::size_t>> wait(duration timeout) const;
  void wake() const;

private:
  friend struct detail::handle_access;

  wait_set() noexcept = default;

  std::shared_ptr<detail::wait_set_state> state_;
};

/// Where the operations of one direction are reported. Many endpoints may share either.
struct binding {
  completion_queue queue{};
  completion_counter counter{};
  /// A success has an entry only if its operation_options::report says so, or where that is empty,
  /// if `report_by_default` does. A failure always has one.
  bool selective = false;
  bool report_by_default = false;
  /// Operations in flight, with a queue or a counter bound. Each endpoint has its own.
  std::size_t credits = 1024;
};

struct bindings {
  binding transmit{}; ///< Sends, puts, gets, atomics and calls.
  binding receive{};  ///< Receives, and peers' puts with remote data.
  /// The receive counter also counts peers' puts, gets and atomics.
  bool count_remote_access = false;
  /// A peer's put with remote data waits for a plain receive, and completes it.
  bool put_spends_receive = false;
};

/// What is left of binding::credits; 0 for a direction with nothing bound.
struct credit_levels {
  std::size_t transmit = 0;
  std::size_t receive = 0;
};

} // namespace weft
