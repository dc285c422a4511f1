#include <weft/event.hpp>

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
    case event_kind::draining: return "draining";
  }
  return "unknown";
}

} // namespace weft
