#pragma once

#include <functional>
#include <memory>

#include <weft/error.hpp>
#include <weft/move_only.hpp>
#include <weft/options.hpp>

namespace weft {

namespace detail {
struct shard_context;
} // namespace detail

/// One of a runtime's event loops. Copies name the same shard.
///
/// All but post() are for `threading::host_turned` and `threading::host_first`. They throw
/// std::logic_error with `own_threads`, or from inside a handler. Any thread may call them: one has
/// the shard at a time, and while it does, another's poll() and arm() give false and its wait()
/// waits. Once the runtime is gone they do nothing.
class shard {
public:
  /// Takes one turn without blocking. True if there was work.
  bool poll() const; // NOLINT(modernize-use-nodiscard): a busy loop has no use for the answer.

  /// Sends what has been kept back for a batch, which otherwise leaves in the next turn. It does
  /// much less than a turn, and does nothing while another thread has the shard.
  void flush() const;

  /// Turns, then spins, then sleeps, until there was work (true) or the time is up (false).
  bool wait(duration timeout) const; // NOLINT(modernize-use-nodiscard)

  /// For the host's own epoll. After arm() it turns readable when there is work, timers included.
  [[nodiscard]] int descriptor() const;

  /// Call last before sleeping on descriptor(). False means there is work: poll() and ask again.
  [[nodiscard]] bool arm() const;

  /// With `host_first`: has weft's thread take over now, and not after a millisecond or two. Call
  /// it before sleeping on something that a callback will signal.
  void hand_over() const;

  /// Runs `task` on the shard, in order and never inside this call. Any thread. Fails with `closed`
  /// once the runtime is gone.
  [[nodiscard]] result<> post(std::function<void()> task) const;

  template <detail::move_only Task>
  [[nodiscard]] result<> post(Task task) const {
    return post(std::function<void()>{detail::shared_function(std::move(task))});
  }

private:
  friend class runtime;

  explicit shard(std::shared_ptr<detail::shard_context> context) noexcept;

  std::shared_ptr<detail::shard_context> context_;
};

} // namespace weft
