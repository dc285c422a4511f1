// An endpoint's events, as the host's handler and its log get them.

#include <fmt/core.h>

#include "actors/endpoint/endpoint_state.hpp"

namespace weft {

std::string_view to_string(event_kind kind) noexcept {
  switch (kind) {
    case event_kind::connected: return "connected";
    case event_kind::degraded: return "degraded";
    case event_kind::resumed: return "resumed";
    case event_kind::reset: return "reset";
    case event_kind::closed: return "closed";
    case event_kind::send_failed: return "send_failed";
    case event_kind::delivery_failed: return "delivery_failed";
  }
  return "unknown";
}

namespace detail {

void delivery::log(const endpoint_event& event) const {
  const bool routine = event.kind == event_kind::connected || event.kind == event_kind::resumed ||
                       (event.kind != event_kind::degraded && is_orderly(event.cause));
  home_->node().log.write(routine ? log_level::info : log_level::warning, [&] {
    const auto info = owner_->info();
    const auto head =
        fmt::format("peer {}at {}: {}", info.peer_name.empty() ? "" : "'" + info.peer_name + "' ",
                    to_string(info.peer_address), to_string(event.kind));
    if (event.kind == event_kind::connected || event.kind == event_kind::resumed) {
      return fmt::format("{} over {}{}", head, to_string(info.link),
                         info.fallback ? ", as a fallback" : "");
    }
    return head + ": " + event.cause.message();
  });
}

void delivery::emit(endpoint_event event) {
  const auto whole = critical_section{};
  ++events_;
  log(event);
  if (const auto handler = home_->handlers(shard_).on_event) {
    event.endpoint = owner_->handle();
    call_host(*counters_, [&] { (*handler)(event); });
  }
}

bool delivery::approve() {
  const auto handler = home_->handlers(shard_).on_accept;
  auto wanted = handler == nullptr;
  if (handler) {
    call_host(*counters_, [&] { wanted = (*handler)(owner_->self()); });
  }
  return wanted;
}

} // namespace detail
} // namespace weft
