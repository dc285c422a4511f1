#include "runtime/subscriptions/event_backlog.hpp"

#include <algorithm>
#include <utility>

#include "runtime/endpoint/endpoint_state.hpp"

namespace weft::detail {

event_backlog::event_list event_backlog::add(numbered_event added, bool is_first,
                                             bool has_subscriber) {
  auto& event = added.event;
  const auto kind = event.kind;
  const bool is_long = events_.size() >= long_backlog;
  if (is_long && kind != event_kind::connected && kind != event_kind::reset &&
      kind != event_kind::closed) {
    return {std::move(added)};
  }
  auto dropped = event_list{};
  const auto* source = &endpoint_state::of(event.endpoint);
  auto& past = histories_[source];
  past.unseen = past.unseen || is_first;
  if (kind == event_kind::reset && !std::exchange(past.traffic_since_reset, false) && is_long) {
    fold_sessions(past, event, dropped);
  }
  past.events.push_back(events_.insert(events_.end(), std::move(added)));
  if (kind == event_kind::closed && past.unseen) {
    past.gone = gone_unseen_.insert(gone_unseen_.end(), source);
  }
  const auto limit =
      has_subscriber ? max_unseen_endpoints : max_unseen_endpoints_without_subscriber;
  for (; gone_unseen_.size() > limit; gone_unseen_.pop_front()) {
    const auto oldest = histories_.extract(gone_unseen_.front());
    for (const auto each : oldest.mapped().events) {
      dropped.splice(dropped.end(), events_, each);
    }
  }
  return dropped;
}

void event_backlog::note_traffic(const endpoint& source) {
  if (const auto found = histories_.find(&endpoint_state::of(source)); found != histories_.end()) {
    found->second.unseen = false;
    found->second.traffic_since_reset = true;
  }
}

void event_backlog::fold_sessions(history& past, endpoint_event& reset, event_list& dropped) {
  const auto last = std::find_if(past.events.rbegin(), past.events.rend(),
                                 [](auto each) { return each->event.kind == event_kind::reset; });
  if (last == past.events.rend()) {
    return;
  }
  reset.unconfirmed += (*last)->event.unconfirmed;
  for (auto next = std::prev(last.base()); next != past.events.end();
       next = past.events.erase(next)) {
    dropped.splice(dropped.end(), events_, *next);
  }
}

endpoint_event event_backlog::pop() {
  auto oldest = std::move(events_.front().event);
  events_.pop_front();
  const auto found = histories_.find(&endpoint_state::of(oldest.endpoint));
  auto& past = found->second;
  past.events.pop_front();
  past.unseen = false;
  if (const auto gone = std::exchange(past.gone, std::nullopt)) {
    gone_unseen_.erase(*gone);
  }
  if (past.events.empty()) {
    histories_.erase(found);
  }
  return oldest;
}

} // namespace weft::detail
