#include "actors/queues/completion_queue_state.hpp"
#include "actors/queues/counter_state.hpp"

namespace weft {
namespace detail {

/// Its own news is that some member has had news since it last looked.
class wait_set_state final : public waitable, public std::enable_shared_from_this<wait_set_state> {
public:
  using waitable::waitable;

  std::size_t add(const std::shared_ptr<waitable>& member) {
    if (member) {
      member->add_observer(shared_from_this());
    }
    const auto lock = std::scoped_lock{mutex_};
    members_.push_back(member);
    announce_news();
    return members_.size() - 1;
  }

  result<std::vector<std::size_t>> wait(duration timeout) {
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

private:
  std::vector<std::weak_ptr<waitable>> members_;
};

namespace {

template <class Handle, class State>
result<Handle> open_waitable(const std::shared_ptr<node_context>& node, wait_object kind) {
  return waitable::setting::make(node, kind).map([&](waitable::setting fixed) {
    auto state = std::make_shared<State>(std::move(fixed));
    node->close_at_the_end(state);
    return handle_access::wrap<Handle>(std::move(state));
  });
}

} // namespace

result<completion_counter> open_counter(const std::shared_ptr<node_context>& node,
                                        wait_object kind) {
  return open_waitable<completion_counter, counter_state>(node, kind);
}

wait_set open_wait_set(const std::shared_ptr<node_context>& node) {
  return open_waitable<wait_set, wait_set_state>(node, wait_object::condition).value();
}

} // namespace detail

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
