#include "memreg/shared_budget.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/exhaustion.hpp"

namespace weft::detail {

bool shared_budget::take_turn(turn& place, std::size_t size, const std::function<void()>& wake) {
  const auto whole = critical_section{};
  auto lock = std::unique_lock{mutex_};
  place.wanted_bytes = std::max<std::size_t>(size, 1);
  if (place.wanted_bytes <= place.granted_bytes) {
    return true;
  }
  granted_bytes_ -= std::exchange(place.granted_bytes, 0);
  place.ticket = place.ticket != 0 ? place.ticket : ++tickets_;
  place.wake = wake;
  line_[place.ticket] = &place;
  awaited_ = true;
  return serve_line(lock, &place);
}

void shared_budget::end_turn(turn& place) {
  auto lock = std::unique_lock{mutex_};
  line_.erase(std::exchange(place.ticket, 0));
  granted_bytes_ -= std::exchange(place.granted_bytes, 0);
  serve_line(lock);
}

void shared_budget::release(std::size_t size) {
  used_bytes_ -= size;
  if (awaited_) {
    auto lock = std::unique_lock{mutex_};
    serve_line(lock);
  }
}

bool shared_budget::serve_line(std::unique_lock<std::mutex>& lock, const turn* asking) {
  const auto whole = critical_section{};
  auto woken = std::vector<std::function<void()>>{};
  auto served = false;
  for (; !line_.empty() && fits(line_.begin()->second->wanted_bytes); line_.erase(line_.begin())) {
    auto& first = *line_.begin()->second;
    granted_bytes_ += first.granted_bytes = first.wanted_bytes;
    if (&first == asking) {
      served = true;
    } else {
      woken.push_back(std::move(first.wake));
    }
  }
  awaited_ = !line_.empty();
  lock.unlock();
  for (const auto& wake : woken) {
    wake();
  }
  return served;
}

} // namespace weft::detail
