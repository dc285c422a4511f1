#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace weft {

namespace detail {
template <class T>
class feed;
} // namespace detail

/// What a queue's actor pushes to its subscriber. Copies share the items, and any thread may hold
/// one. The next batch comes when the last copy of this one is destroyed.
///
/// A batch whose items() nobody asked for, as in the mailbox of an actor that has exited, goes back
/// to its queue. Pushing then pauses until there is a new subscriber.
template <class T>
class batch {
public:
  batch() noexcept = default;

  [[nodiscard]] std::span<T> items() const noexcept {
    if (!contents_) {
      return {};
    }
    contents_->seen = true;
    return contents_->items;
  }

private:
  friend class detail::feed<T>;

  struct contents {
    std::vector<T> items;
    std::atomic<bool> seen{false};
  };

  explicit batch(std::shared_ptr<contents> held) noexcept : contents_{std::move(held)} {}

  std::shared_ptr<contents> contents_;
};

/// Runs on the shard of the queue's actor, and must not block. See also weft/actors.hpp.
template <class T>
using subscriber = std::function<void(batch<T>)>;

} // namespace weft
