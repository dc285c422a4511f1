#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <weft/completion_queue.hpp>

#include "runtime/queues/completion_queue_state.hpp"
#include "runtime/queues/counter_state.hpp"
#include "runtime/queues/wait_set_state.hpp"

namespace weft {

template <entry_format Entry>
result<std::size_t> completion_queue::read(std::span<Entry> entries) const {
  return state_ ? state_->read(entries) : detail::fail(errc::closed);
}

template result<std::size_t> completion_queue::read(std::span<context_entry>) const;
template result<std::size_t> completion_queue::read(std::span<msg_entry>) const;
template result<std::size_t> completion_queue::read(std::span<data_entry>) const;
template result<std::size_t> completion_queue::read(std::span<tagged_entry>) const;
template result<std::size_t> completion_queue::read(std::span<full_entry>) const;

std::optional<full_entry> completion_queue::read_error() const {
  return state_ ? state_->read_error() : std::nullopt;
}

result<> completion_queue::wait(duration timeout) const {
  return state_ ? state_->wait(timeout) : detail::fail(errc::closed);
}

void completion_queue::wake() const {
  if (state_) {
    state_->wake();
  }
}

int completion_queue::descriptor() const noexcept {
  return state_ ? state_->descriptor() : -1;
}

void completion_queue::subscribe(subscriber<full_entry> target) const {
  if (state_) {
    state_->subscribe(std::move(target));
  }
}

counter_values completion_counter::read() const {
  return state_ ? state_->read() : counter_values{};
}

result<> completion_counter::wait(std::uint64_t threshold, duration timeout) const {
  return state_ ? state_->wait(threshold, timeout) : detail::fail(errc::closed);
}

void completion_counter::wake() const {
  if (state_) {
    state_->wake();
  }
}

int completion_counter::descriptor() const noexcept {
  return state_ ? state_->descriptor() : -1;
}

std::size_t wait_set::add(const completion_queue& member) const {
  return state_->add(detail::handle_access::of(member));
}

std::size_t wait_set::add(const completion_counter& member) const {
  return state_->add(detail::handle_access::of(member));
}

result<std::vector<std::size_t>> wait_set::wait(duration timeout) const {
  return state_->wait(timeout);
}

void wait_set::wake() const {
  state_->wake();
}

} // namespace weft
