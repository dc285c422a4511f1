#include "base/text.hpp"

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

} // namespace weft::detail
