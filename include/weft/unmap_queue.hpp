#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <weft/batch.hpp>
#include <weft/error.hpp>

namespace weft {

namespace detail {
class unmap_queue_state;
} // namespace detail

/// Never used twice by one queue.
enum class watch_id : std::uint64_t {};

struct unmap_event {
  watch_id watch{};
  std::uint64_t cookie = 0;
};

/// Tells when watched memory stops being the same pages: when any of it is unmapped, moved, mapped
/// over or discarded. Events wait for as long as it takes.
///
/// Copies name the same queue, which closes with the last of them or with its runtime. Any thread.
class unmap_queue {
public:
  /// An empty handle is a closed queue.
  unmap_queue() noexcept = default;

  /// The watch gives exactly one event, and is then over. The range may have any length but zero,
  /// and must be anonymous or shared memory: a mapping of an ordinary file is `unsupported`.
  [[nodiscard]] result<watch_id> watch(std::span<const std::byte> range,
                                       std::uint64_t cookie) const;

  /// Ends a watch, and drops its event if that is still in the queue.
  void unwatch(watch_id id) const;

  /// Never blocks. An event is here by the time that the call which caused it returns.
  [[nodiscard]] std::optional<unmap_event> poll() const;

  /// Has events pushed to `target` from now on, or with an empty one, no longer.
  void subscribe(subscriber<unmap_event> target) const;

private:
  friend class runtime;

  explicit unmap_queue(std::shared_ptr<detail::unmap_queue_state> state) noexcept;

  std::shared_ptr<detail::unmap_queue_state> state_;
};

/// Whether this process can have unmap queues, and so a registration cache. If not, the error has
/// the reason and the remedy. Any thread; needs no runtime.
[[nodiscard]] result<> probe_unmap_notifier();

} // namespace weft
