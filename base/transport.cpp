#include <weft/transport.hpp>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/transports.hpp"

namespace weft {

std::string_view to_string(transport kind) noexcept {
  switch (kind) {
    case transport::none: return "none";
    case transport::shm: return "shm";
    case transport::verbs: return "verbs";
    case transport::tcp: return "tcp";
    case transport::ud: return "ud";
  }
  return "unknown";
}

result<transport> detail::parse_transport(std::string_view name) {
  for (const auto kind : detail::all_transports) {
    if (name == to_string(kind)) {
      return kind;
    }
  }
  return detail::fail(
      errc::invalid_argument,
      "'" + detail::escaped(name) + "' is not a transport; use shm, verbs, ud or tcp");
}

} // namespace weft
