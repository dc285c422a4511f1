#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <unordered_map>

#include <weft/event.hpp>

namespace weft::detail {

class endpoint_state;

/// The events that wait for a subscriber. Each keeps its endpoint's memory, so they need a bound,
/// but a host cannot do without the `reset` or `closed` of an endpoint that it knows. So these go:
///
/// - all the events of an endpoint that has come and gone unseen, once there are too many such;
/// - in a long backlog, those that a host need not act on;
/// - in a long backlog, an endpoint's unseen sessions: its next `reset` stands for them too.
class event_backlog {
public:
  static constexpr std::size_t long_backlog = 65536;
  static constexpr std::size_t max_unseen_endpoints = 16384;
  static constexpr std::size_t max_unseen_endpoints_without_subscriber = 512;

  struct numbered_event {
    std::uint64_t number; ///< Its place among the messages and calls of its subscription.
    endpoint_event event;
  };

  using event_list = std::list<numbered_event>;

  /// `is_first` if its endpoint has had no other. Gives what was dropped.
  [[nodiscard]] event_list add(numbered_event added, bool is_first, bool has_subscriber);

  /// A message or a call of `source` has joined the subscription. The subscriber will see that, so
  /// it also has to see the events around it.
  void note_traffic(const endpoint& source);

  /// Needs an event.
  [[nodiscard]] std::uint64_t next_number() const noexcept { return events_.front().number; }

  [[nodiscard]] bool empty() const noexcept { return events_.empty(); }
  [[nodiscard]] endpoint_event pop();

private:
  using key = const endpoint_state*;

  struct history {
    std::list<event_list::iterator> events; ///< Never empty.
    bool unseen = false;                    ///< Its endpoint's first event is here.
    bool traffic_since_reset = false;
    std::optional<std::list<key>::iterator> gone{};
  };

  void fold_sessions(history& past, endpoint_event& reset, event_list& dropped);

  event_list events_;
  std::unordered_map<key, history> histories_;
  std::list<key> gone_unseen_; ///< Oldest first.
};

} // namespace weft::detail
