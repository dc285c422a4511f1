#include "runtime/queues/unmap_queue_state.hpp"

#include <weft/unmap_queue.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

namespace weft {

unmap_queue::unmap_queue(std::shared_ptr<detail::unmap_queue_state> state) noexcept
    : state_{std::move(state)} {}

result<watch_id> unmap_queue::watch(std::span<const std::byte> range, std::uint64_t cookie) const {
  return detail::address_range::checked(range).and_then([&](detail::address_range checked) {
    return state_ ? detail::set_up([&] { return state_->watch(checked, cookie); })
                  : detail::fail(errc::closed);
  });
}

void unmap_queue::unwatch(watch_id id) const {
  if (state_) {
    state_->unwatch(id);
  }
}

std::optional<unmap_event> unmap_queue::poll() const {
  return state_ ? state_->poll() : std::nullopt;
}

void unmap_queue::subscribe(subscriber<unmap_event> target) const {
  if (state_) {
    state_->subscribe(std::move(target));
  }
}

result<> probe_unmap_notifier() {
  return detail::open_watch_queue().map([](const auto& /*trial*/) {});
}

} // namespace weft
