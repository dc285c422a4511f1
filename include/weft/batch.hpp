#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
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
/// Items that nobody has taken by then go back to the front of their queue, as when an actor exits
/// in the middle of a batch. Pushing then pauses until there is a new subscriber.
template <class T>
class batch {
public:
  batch() noexcept = default;

  /// Moves the next item out, or gives nothing at the end of the batch.
  [[nodiscard]] std::optional<T> take() const {
    if (!contents_ || contents_->taken_count() == contents_->items.size()) {
      return std::nullopt;
    }
    const auto index = contents_->taken++;
    return index < contents_->items.size() ? std::optional<T>{std::move(contents_->items[index])}
                                           : std::nullopt;
  }

  /// Takes all the items at once. Those that take() has given are moved from.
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
    [[nodiscard]] std::size_t taken_count() const noexcept {
      return seen ? items.size() : std::min<std::size_t>(taken, items.size());
    }

    std::vector<T> items;
    std::atomic<bool> seen{false};
    std::atomic<std::uint32_t> taken{0};
  };

  explicit batch(std::shared_ptr<contents> held) noexcept : contents_{std::move(held)} {}

  std::shared_ptr<contents> contents_;
};

/// Runs on the shard of the queue's actor, and must not block. See also weft/actors.hpp.
template <class T>
using subscriber = std::function<void(batch<T>)>;

} // namespace weft
