#include "runtime/queues/waitable.hpp"

#include <utility>
#include "runtime/shard/blocked_caller.hpp"

namespace weft::detail {

result<waitable::setting> waitable::setting::make(std::shared_ptr<node_context> node,
                                                  wait_object kind, std::size_t shard) {
  if (kind > wait_object::condition) {
    return fail(errc::invalid_argument, "there is no such wait object");
  }
  if (kind != wait_object::descriptor) {
    return setting{std::move(node), kind, shard};
  }
  return doorbell::open().map([&](doorbell bell) {
    return setting{std::move(node), kind, shard, std::move(bell)};
  });
}

void waitable::wake() {
  const auto lock = std::scoped_lock{mutex_};
  ++wakes_;
  wake_waiting_ = sleepers_ == 0;
  changed_.notify_all();
}

void waitable::close() {
  const auto lock = std::scoped_lock{mutex_};
  closed_ = true;
  changed_.notify_all();
}

bool waitable::has_news() {
  const auto lock = std::scoped_lock{mutex_};
  return news_;
}

void waitable::add_observer(const std::shared_ptr<waitable>& set) {
  const auto lock = std::scoped_lock{mutex_};
  std::erase_if(observers_, [](const auto& each) { return each.expired(); });
  observers_.push_back(set);
}

void waitable::announce_news() {
  if (sleepers_ != 0) {
    changed_.notify_all();
  }
  if (news()) {
    return;
  }
  news_.store(true, std::memory_order_release);
  if (setting_.bell) {
    setting_.bell->ring();
  }
  for (const auto& each : observers_) {
    if (const auto set = each.lock()) {
      const auto lock = std::scoped_lock{set->mutex_};
      set->announce_news();
    }
  }
}

void waitable::clear_news() noexcept {
  if (news() && setting_.bell) {
    setting_.bell->clear();
  }
  news_.store(false, std::memory_order_release);
}

void waitable::turn_shard_until(std::unique_lock<std::mutex>& lock, time_point deadline,
                                const std::function<bool()>& ready) const {
  lock.unlock();
  blocked_caller{*node().shards[setting_.shard].driver}.turn_until([&] {
    const auto looking = std::scoped_lock{*lock.mutex()};
    return ready() || std::chrono::steady_clock::now() >= deadline;
  });
  lock.lock();
}

result<> waitable::block(std::unique_lock<std::mutex>& lock, time_point deadline,
                         const std::function<bool()>& ready) {
  if (setting_.kind == wait_object::none) {
    return fail(errc::invalid_argument, "with wait_object::none it can only be polled");
  }
  if (auto allowed = setting_.node->check_may_block(); !allowed || ready()) {
    return allowed;
  }
  if (std::exchange(wake_waiting_, false)) {
    return fail(errc::cancelled);
  }
  const auto woken = [this, before = wakes_] { return wakes_ != before; };
  ++sleepers_;
  const auto is_over = [&] { return ready() || woken() || closed_; };
  if (node().options.threads == threading::host_first) {
    turn_shard_until(lock, deadline, is_over);
  }
  changed_.wait_until(lock, deadline, is_over);
  --sleepers_;
  if (ready()) {
    return {};
  }
  return fail(woken() ? errc::cancelled : closed_ ? errc::closed : errc::timed_out);
}

} // namespace weft::detail
