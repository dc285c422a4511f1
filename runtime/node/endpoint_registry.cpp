#include "runtime/node/endpoint_registry.hpp"
#include "base/failure.hpp"

namespace weft::detail {

result<> endpoint_registry::while_open(const std::function<result<>()>& work) {
  const auto lock = std::scoped_lock{mutex_};
  return refusal_ ? failure{refusal_} : work();
}

result<> endpoint_registry::admit(std::uint64_t serial,
                                  const std::shared_ptr<endpoint_state>& endpoint,
                                  const std::function<void()>& enrol) {
  return while_open([&]() -> result<> {
    if (endpoints_.size() >= limit_) {
      return fail(errc::limit_reached,
                  "this node has its max_endpoints of " + std::to_string(limit_));
    }
    endpoints_.emplace(serial, endpoint);
    enrol();
    return result<>{};
  });
}

void endpoint_registry::remove(std::uint64_t serial, bool orderly) {
  auto lock = std::unique_lock{mutex_};
  const auto removed = endpoints_.extract(serial);
  orderly_ = orderly_ && (orderly || !refusal_);
  tell_if_empty(std::move(lock));
}

void endpoint_registry::begin_work() {
  const auto lock = std::scoped_lock{mutex_};
  ++work_;
}

void endpoint_registry::end_work() {
  auto lock = std::unique_lock{mutex_};
  --work_;
  tell_if_empty(std::move(lock));
}

void endpoint_registry::abandon_work() {
  auto lock = std::unique_lock{mutex_};
  is_work_abandoned_ = true;
  tell_if_empty(std::move(lock));
}

void endpoint_registry::tell_if_empty(std::unique_lock<std::mutex> lock) {
  const bool all_orderly = orderly_ && work_ == 0;
  const bool is_empty = endpoints_.empty() && (work_ == 0 || is_work_abandoned_);
  const auto handlers = is_empty ? std::exchange(waiting_, {}) : decltype(waiting_){};
  lock.unlock();
  for (const auto& handler : handlers) {
    handler(all_orderly);
  }
}

std::vector<std::shared_ptr<endpoint_state>> endpoint_registry::shut(const error& why) {
  auto lock = std::unique_lock{mutex_};
  refusal_ = refusal_ ? refusal_ : why;
  lock.unlock();
  return all();
}

std::vector<std::shared_ptr<endpoint_state>> endpoint_registry::all() {
  const auto lock = std::scoped_lock{mutex_};
  auto open = std::vector<std::shared_ptr<endpoint_state>>{};
  for (const auto& [serial, endpoint] : endpoints_) {
    open.push_back(endpoint);
  }
  return open;
}

void endpoint_registry::when_empty(empty_handler handler) {
  auto lock = std::unique_lock{mutex_};
  waiting_.push_back(std::move(handler));
  is_work_abandoned_ = false;
  tell_if_empty(std::move(lock));
}

} // namespace weft::detail
