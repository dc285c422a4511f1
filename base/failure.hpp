#pragma once

#include <string>
#include <string_view>

#include <weft/error.hpp>

namespace weft::detail {

using failure = tl::unexpected<error>;

[[nodiscard]] inline failure fail(errc code) noexcept {
  return failure{error{code}};
}

[[nodiscard]] failure fail(errc code, std::string message);

/// "`what`: the text for `number`", where `number` is an errno value. If a limit was
/// reached, the text names it, and the cause is `limit_reached`.
[[nodiscard]] failure fail_system(errc code, std::string_view what, int number);

/// `code` with `cause` behind it, as in "the message was not sent: the time ran out".
[[nodiscard]] error because(errc code, const error& cause);

/// The exception being handled, after `context` if there is one. It treats limits as fail_system()
/// does. Call it only in a catch block.
[[nodiscard]] error current_exception_error(errc code, std::string_view context = {});

/// `system_error` with the cause `limit_reached`. It allocates nothing.
[[nodiscard]] error out_of_memory() noexcept;

/// Whether the process ran out of threads, memory, mappings or descriptors. That may pass.
[[nodiscard]] inline bool is_exhaustion(const error& why) noexcept {
  return why.cause() == errc::limit_reached;
}

} // namespace weft::detail
