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
  const bool all_orderly = orderly_;
  const auto handlers = endpoints_.empty() ? std::exchange(waiting_, {}) : decltype(waiting_){};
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
  if (!endpoints_.empty()) {
    waiting_.push_back(std::move(handler));
    return;
  }
  const bool all_orderly = orderly_;
  lock.unlock();
  handler(all_orderly);
}

} // namespace weft::detail
