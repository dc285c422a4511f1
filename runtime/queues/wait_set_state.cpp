#include "runtime/queues/wait_set_state.hpp"

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace weft::detail {

std::size_t wait_set_state::add(const std::shared_ptr<waitable>& member) {
  if (member) {
    member->add_observer(shared_from_this());
  }
  const auto lock = std::scoped_lock{mutex_};
  members_.push_back(member);
  announce_news();
  return members_.size() - 1;
}

result<std::vector<std::size_t>> wait_set_state::wait(duration timeout) {
  const auto deadline = deadline_after(timeout);
  auto ready = std::vector<std::size_t>{};
  auto lock = std::unique_lock{mutex_};
  auto waited = block(lock, deadline, [] { return true; });
  while (waited) {
    clear_news();
    const auto members = members_;
    lock.unlock(); // A member takes this mutex under its own.
    for (std::size_t index = 0; index < members.size(); ++index) {
      if (const auto member = members[index].lock(); member && member->has_news()) {
        ready.push_back(index);
      }
    }
    lock.lock();
    if (!ready.empty()) {
      announce_news(); // For another thread that waits here.
      return ready;
    }
    waited = block(lock, deadline, [this] { return news(); });
  }
  return failure{waited.error()};
}

} // namespace weft::detail
