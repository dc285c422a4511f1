#include "runtime/admission/dial_window.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {

dial_window::place::place(dial_window& owner, const std::string& address, bool resuming,
                          std::function<void()> admitted)
    : owner_{&owner},
      peer_{owner.destinations_.try_emplace(address).first},
      admitted_{std::move(admitted)} {
  auto& peer = peer_->second;
  if (peer.under_way < peer.window && peer.resuming.empty() && peer.fresh.empty()) {
    ++peer.under_way;
  } else {
    line_ = resuming ? &peer.resuming : &peer.fresh;
    position_ = line_->insert(line_->end(), this);
  }
}

dial_window::place::~place() {
  auto& peer = peer_->second;
  if (is_admitted()) {
    --peer.under_way;
  } else {
    line_->erase(position_);
  }
  for (auto* line : {&peer.resuming, &peer.fresh}) {
    for (; !line->empty() && peer.under_way < peer.window; line->pop_front()) {
      ++peer.under_way;
      line->front()->line_ = nullptr;
      line->front()->admitted_();
    }
  }
  if (peer.under_way == 0) {
    owner_->destinations_.erase(peer_);
  }
}

void dial_window::place::report(time_point now, duration taken, bool welcomed) const noexcept {
  auto& peer = peer_->second;
  if (welcomed && !(peer.resuming.empty() && peer.fresh.empty())) {
    peer.line_moved_at = now;
  }
  auto& window = peer.window;
  if (taken > owner_->quick_) {
    window = std::max(window - 1, min_dials);
  } else if (welcomed) {
    window = std::min(window + 1, max_dials);
  }
}

std::optional<time_point> dial_window::line_moved_at(const std::string& address) const {
  const auto found = destinations_.find(address);
  return found != destinations_.end() ? found->second.line_moved_at : std::nullopt;
}

} // namespace weft::detail
