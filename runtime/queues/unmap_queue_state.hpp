#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <weft/unmap_queue.hpp>

#include "memreg/watch_queue.hpp"
#include "runtime/node/node_context.hpp"
#include "runtime/queues/feed.hpp"

namespace weft::detail {

/// What is behind a weft::unmap_queue. Any thread.
class unmap_queue_state final : public feed_source<unmap_event> {
public:
  [[nodiscard]] static result<std::shared_ptr<unmap_queue_state>> open(node_context& node);

  unmap_queue_state(std::unique_ptr<watch_queue> watches,
                    std::shared_ptr<queue_counters> counters) noexcept
      : watches_{std::move(watches)}, counters_{std::move(counters)} {}

  [[nodiscard]] result<watch_id> watch(address_range range, std::uint64_t cookie);
  void unwatch(watch_id id);
  [[nodiscard]] std::optional<unmap_event> poll();

  /// Rung at an unmap, by a thread that cannot send a message. Until shut_down().
  [[nodiscard]] decltype(auto) bell() const noexcept { return watches_->bell(); }

  void retire() { actor().send(queue_closed{}); }

  void take_batch(std::vector<unmap_event>& items) override;
  void shut_down() override;

private:
  void put_back(std::span<unmap_event> items) override;

  std::mutex mutex_;
  std::unique_ptr<watch_queue> watches_;
  std::list<unmap_event> returned_; ///< By a subscriber, and so older than those in watches_.
  std::shared_ptr<queue_counters> counters_;
};

} // namespace weft::detail
