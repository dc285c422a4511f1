#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>

#include <weft/domain.hpp>

namespace weft {

namespace detail {
class worker_pool_state;
} // namespace detail

/// Runs work somewhere else than on a shard, so that the work may block. It is called on a shard,
/// and must not block itself. Work that it destroys without running fails its call.
///
///     weft::executor on_asio = [&](std::function<void()> work) { asio::post(threads, work); };
using executor = std::function<void(std::function<void()> work)>;

/// A fixed number of threads, as an executor. What waits for them is bounded by the requests and
/// the payloads that weft lets a host hold.
///
/// Copies name the same pool. The last to be destroyed drops the work that has not begun, and waits
/// for the rest.
class worker_pool {
public:
  /// Throws std::invalid_argument for 0, and std::system_error if the threads cannot be had.
  explicit worker_pool(std::size_t threads);

  /// Any thread. What `work` throws is dropped.
  void operator()(std::function<void()> work) const;

private:
  std::shared_ptr<detail::worker_pool_state> state_;
};

/// Runs its work on `underlying` one piece at a time, in order. What a piece throws is dropped.
/// If `underlying` drops a turn, all that waits is dropped.
[[nodiscard]] executor in_order(executor underlying);

namespace detail {

/// Has a drain of `node` wait for `work`. What that throws is thrown again on a shard, where it is
/// counted as a callback's.
template <class Work>
void run_for(const domain& node, const executor& run_on, Work work) {
  run_on(copyable([node, delay = node.delay_drain(), work = std::move(work)]() mutable {
    try {
      work();
    } catch (...) {
      std::ignore = node.after({}, [thrown = std::current_exception()](const result<>& /*any*/) {
        std::rethrow_exception(thrown);
      });
    }
  }));
}

} // namespace detail

} // namespace weft
