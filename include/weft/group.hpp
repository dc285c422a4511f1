#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <weft/async.hpp>
#include <weft/topic.hpp>

namespace weft {

namespace detail {
class group_state;
} // namespace detail

/// What a group does about a member that it has waited for in vain.
enum class slow_member : std::uint8_t {
  evict = 0, ///< It is removed. So no member ever has a gap.
  skip = 1,  ///< It misses messages until it has caught up.
  wait = 2,  ///< The group goes on waiting, until the member's session ends.
};

struct group_options {
  /// A member is behind once it has yet to confirm this much, counting 256 bytes more for each
  /// message. It has caught up at half of that. Sends wait meanwhile.
  std::size_t max_backlog_bytes = std::size_t{8} << 20U;
  /// How long they wait for one member, before `policy` is applied.
  duration patience = std::chrono::seconds{1};
  slow_member policy = slow_member::evict;
  /// Runs on a shard when a member has been removed: with `limit_reached` for being slow, or with
  /// the error of a message that failed.
  std::function<void(const endpoint& member, const error& why)> on_evicted{};
  /// Runs on a shard when a member that was skipped has caught up.
  std::function<void(const endpoint& member, std::uint64_t missed)> on_gap{};
};

/// Sends each message to many endpoints, from one buffer. Every member gets the messages in the
/// same order. Copies name the same group, and any thread may use them.
class group {
public:
  explicit group(const domain& node, group_options options = {});

  /// It gets the messages from now on. Adding a member again does nothing.
  void add(const endpoint& member) const;
  /// What has been sent to it still arrives.
  void remove(const endpoint& member) const;
  [[nodiscard]] std::vector<endpoint> members() const;

  // Of these two's options, only `timeout` and `stop` count. They give up the wait, and a message
  // then goes to nobody.

  /// Completes when the group has taken the message, which is at once unless a member is behind.
  /// Until then, leave the bytes alone. A temporary or a slice is kept, and other bytes are copied
  /// once for all members.
  [[nodiscard]] async<void> send(message_id id, buffer<const std::byte> bytes,
                                 const operation_options& options = {}) const;

  /// Completes when each message that has been sent is confirmed by, or lost to, every member.
  [[nodiscard]] async<void> flush(const operation_options& options = {}) const;

private:
  std::shared_ptr<detail::group_state> state_;
};

/// A typed message to a group. It is encoded once.
template <class T, std::convertible_to<T> Value = T>
async<void> send(const group& members, const topic<T>& subject, Value&& value,
                 const operation_options& options = {}) {
  return members.send(subject.id, detail::encode<T>(std::forward<Value>(value)).detached(),
                      options);
}

} // namespace weft
