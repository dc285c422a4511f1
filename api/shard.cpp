#include "runtime/node/shard_context.hpp"
#include "runtime/shard/call_host.hpp"

#include <weft/shard.hpp>

#include <functional>
#include <memory>
#include <stdexcept>
#include <utility>

namespace weft {
namespace {

detail::shard_driver& turnable(const detail::shard_context& shard) {
  if (shard.driver->threads() == threading::own_threads) [[unlikely]] {
    throw std::logic_error{
        "this shard has its own thread; ask for threading::host_turned or threading::host_first"};
  }
  if (shard.loop->is_current()) [[unlikely]] {
    throw std::logic_error{"a shard cannot be turned from inside one of its own handlers"};
  }
  return *shard.driver;
}

} // namespace

shard::shard(std::shared_ptr<detail::shard_context> context) noexcept
    : context_{std::move(context)} {}

bool shard::poll() const {
  return turnable(*context_).poll();
}

void shard::flush() const {
  turnable(*context_).flush();
}

bool shard::wait(duration timeout) const {
  return turnable(*context_).wait(detail::after(context_->loop->events().now(), timeout));
}

int shard::descriptor() const {
  return turnable(*context_).loop().events().descriptor();
}

bool shard::arm() const {
  return turnable(*context_).arm();
}

void shard::hand_over() const {
  turnable(*context_).hand_over();
}

result<> shard::post(std::function<void()> task) const {
  const bool posted = context_->loop->post([counters = context_->counters, task = std::move(task)] {
    detail::call_host(*counters, task);
  });
  return posted ? result<>{} : detail::fail(errc::closed, "the runtime is gone");
}

} // namespace weft
