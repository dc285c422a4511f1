#pragma once

#include "support/node.hpp"

namespace weft::test {

inline constexpr auto echo_id = message_id{1};

inline void serve_echoes(const domain& server) {
  server.on_call(echo_id, [](request asked) { asked.reply(asked.bytes()); });
}

/// Empty if a call comes back.
[[nodiscard]] inline error echo(const endpoint& peer) {
  return error_of(peer.call(echo_id, {}, {.timeout = patience()}).wait());
}

[[nodiscard]] inline runtime_options keyed_options() {
  auto options = test_options();
  options.domain.auth_key = "a-key-for-the-tests-0123456789abcdef";
  return options;
}

} // namespace weft::test
