#pragma once

#include <string>
#include <string_view>

namespace weft::detail {

/// Someone else's words, safe to print: all but printable ASCII becomes `\xNN`.
[[nodiscard]] std::string escaped(std::string_view text);

/// Without the white space at its ends.
[[nodiscard]] std::string_view trimmed(std::string_view text) noexcept;

} // namespace weft::detail
