#pragma once

#include <string>
#include <utility>

#include "base/exhaustion.hpp"
#include "metrics/counters.hpp"

namespace weft::detail {

/// Runs the host's code, and counts what it throws. False if it threw, and `what`, if given, then
/// has the exception's text.
template <class Callback>
bool call_host(shard_counters& counters, Callback&& callback, std::string* what = nullptr,
               host_code code = {host_code::kind::callback}) noexcept {
  counters.last_host_code = code;
  try {
    const auto outside = host_section{};
    std::forward<Callback>(callback)();
    return true;
  } catch (...) {
    counters.callback_exceptions.add();
    if (what != nullptr) {
      *what = persistently([] { return current_exception_error(errc::handler_failed).message(); });
    }
    return false;
  }
}

} // namespace weft::detail
