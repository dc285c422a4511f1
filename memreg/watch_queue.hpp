#pragma once

#include <memory>
#include <optional>

#include <weft/unmap_queue.hpp>

#include "base/doorbell.hpp"
#include "base/interface.hpp"
#include "memreg/address_space.hpp"

namespace weft::detail {

class notifier;

/// One consumer's watches and unread events. One thread at a time, except where said.
class watch_queue : public interface {
public:
  /// Whether a new watch there could get the unread event of what had that address before.
  [[nodiscard]] virtual bool may_have_event(address_range range) = 0;

  [[nodiscard]] virtual result<watch_id> add(address_range range, std::uint64_t cookie) = 0;
  virtual void remove(watch_id id) = 0;

  /// The oldest event. Its watch is over.
  [[nodiscard]] virtual std::optional<unmap_event> take() = 0;

  /// With those whose event is unread.
  [[nodiscard]] virtual std::size_t watches() const noexcept = 0;
  /// If true, take() from now on has the events of all changes that began before. Any thread.
  [[nodiscard]] virtual bool settled() const noexcept = 0;

  /// Rung when an event comes to an empty queue. Any thread.
  [[nodiscard]] virtual const doorbell& bell() const noexcept = 0;
};

/// On the process's notifier, unless another is given.
[[nodiscard]] result<std::unique_ptr<watch_queue>> open_watch_queue(
    std::shared_ptr<notifier> source = {});

} // namespace weft::detail
