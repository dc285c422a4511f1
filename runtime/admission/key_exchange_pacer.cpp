#include "runtime/admission/key_exchange_pacer.hpp"

namespace weft::detail {
namespace {

constexpr auto key_exchange_time_per_turn = std::chrono::milliseconds{1};
constexpr std::size_t new_session_odds = 8;

} // namespace

void key_exchange_pacer::enqueue(ticket& waiting, bool resuming) {
  waiting.since_ = loop_->now();
  (resuming ? resuming_ : new_).push_back(waiting);
  next_turn_.set(loop_->now() + duration{1});
}

key_exchange_pacer::line* key_exchange_pacer::next_line() {
  for (auto* each : {&new_, &resuming_}) {
    while (!each->empty() && loop_->now() - each->front().since_ > patience_) {
      stale_.splice(stale_.begin(), *each, each->begin());
    }
  }
  for (auto* each :
       {(begun_ + 1) % new_session_odds == 0 ? &new_ : &resuming_, &resuming_, &new_, &stale_}) {
    if (!each->empty()) {
      return each;
    }
  }
  return nullptr;
}

void key_exchange_pacer::serve() {
  const auto until = loop_->events().now() + key_exchange_time_per_turn;
  while (auto* chosen = next_line()) {
    const auto begin = chosen->front().begin_; // A copy, since it may destroy its ticket.
    chosen->pop_front();
    ++begun_;
    begin();
    if (loop_->events().now() >= until) {
      return next_turn_.set(loop_->now() + duration{1});
    }
  }
}

} // namespace weft::detail
