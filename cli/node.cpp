#include "node.hpp"

#include <fmt/core.h>

#include "console.hpp"
#include "failure.hpp"

namespace weft::cli {

runtime start_node(const runtime_options& options) {
  auto node = value_or_throw(runtime::start(options));
  if (const auto metrics = node.metrics_address()) {
    note(fmt::format("metrics at http://{}/metrics", to_string(*metrics)));
  }
  return node;
}

void listen_and_announce(const domain& service, std::string_view where) {
  note(fmt::format("{}{}", listening_notice, to_string(value_or_throw(service.listen(where)))));
}

void dial_patience::check(const endpoint& peer) {
  const auto info = peer.info();
  const auto waited = clock::now() - start_;
  const auto whom = fmt::format("{} at {}", expected_, to_string(info.peer_address));
  const auto code = info.last_error.code();

  if (info.status == endpoint_status::closed || code == errc::transport_unavailable ||
      code == errc::incompatible_peer || code == errc::refused) {
    peer.close(duration::zero());
    throw failure{"cannot connect to " + whom, info.last_error};
  }
  if (waited >= limit_) {
    peer.close(duration::zero());
    const auto text = fmt::format("no answer from {} within {}", whom, format_time(limit_));
    throw info.last_error ? failure{text, info.last_error} : failure{text};
  }
  if (!announced_ && (code == errc::unreachable || waited >= std::chrono::seconds{1})) {
    announced_ = true;
    note(fmt::format("waiting up to {} for {}", format_time(limit_), whom));
  }
}

} // namespace weft::cli
