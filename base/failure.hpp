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

/// "`what`: the text for `number`", where `number` is an errno value.
[[nodiscard]] failure fail_system(errc code, std::string_view what, int number);

/// `code` with `cause` behind it, as in "the message was not sent: the time ran out".
[[nodiscard]] error because(errc code, const error& cause);

/// The text of the exception being handled. Call it only in a catch block.
[[nodiscard]] std::string current_exception_text();

} // namespace weft::detail
