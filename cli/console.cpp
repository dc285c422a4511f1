#include "console.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>

#include "file_io.hpp"

namespace weft::cli {

void print_line(std::string_view line) {
  const auto text = fmt::format("{}\n", line);
  write_output(std::as_bytes(std::span{text}));
}

void note(std::string_view line) {
  std::fputs(fmt::format("weft: {}\n", line).c_str(), stderr);
}

std::string escape(std::span<const std::byte> words) {
  constexpr std::size_t limit = 512;
  auto text = std::string{};
  for (const auto byte : words.first(std::min(words.size(), limit))) {
    const auto code = std::to_integer<unsigned char>(byte);
    if (code >= ' ' && code <= '~' && code != '\\') {
      text += static_cast<char>(code);
    } else {
      text += fmt::format("\\x{:02x}", code);
    }
  }
  return words.size() > limit ? text + "..." : text;
}

} // namespace weft::cli
