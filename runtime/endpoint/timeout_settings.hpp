#pragma once

#include <atomic>
#include <chrono>

#include <weft/options.hpp>

#include "base/failure.hpp"

namespace weft::detail {

/// The time-outs that hold for one endpoint.
struct timeout_values {
  duration link;
  duration session;
  duration handshake;
  duration close;
};

/// The runtime's time-outs, with an endpoint's own in their place. Any thread.
class timeout_settings {
public:
  explicit timeout_settings(const runtime_options& defaults) noexcept
      : link_{defaults.link_timeout},
        session_{defaults.session_timeout},
        handshake_{defaults.handshake_timeout},
        close_{defaults.close_timeout} {}

  [[nodiscard]] timeout_values get() const noexcept {
    return {link_, session_, handshake_, close_};
  }

  /// After an error nothing has changed.
  [[nodiscard]] result<> set(const endpoint_timeouts& own) {
    constexpr auto shortest = duration{std::chrono::milliseconds{1}};
    if (own.link.value_or(shortest) < shortest || own.session.value_or(shortest) < shortest ||
        own.handshake.value_or(shortest) < shortest || own.close.value_or(shortest) < duration{}) {
      return fail(errc::invalid_argument,
                  "an endpoint's link, session and handshake time-outs must be at least 1 ms, and "
                  "its close time-out 0 or more");
    }
    link_ = own.link.value_or(link_);
    session_ = own.session.value_or(session_);
    handshake_ = own.handshake.value_or(handshake_);
    close_ = own.close.value_or(close_);
    return {};
  }

private:
  std::atomic<duration> link_;
  std::atomic<duration> session_;
  std::atomic<duration> handshake_;
  std::atomic<duration> close_;
};

} // namespace weft::detail
