#include "base/text.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace weft::detail {

std::string escaped(std::string_view text) {
  auto safe = std::string{};
  for (const char letter : text) {
    if (letter >= ' ' && letter <= '~') {
      safe += letter;
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return safe;
}

std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

} // namespace weft::detail
