#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace weft::cli {

/// Writes a line to standard output, or throws `failure`.
void print_line(std::string_view line);

/// Writes a line for people to standard error.
void note(std::string_view line);

/// Makes a peer's words safe for a terminal, and cuts them short if they go on.
[[nodiscard]] std::string escape(std::span<const std::byte> words);

} // namespace weft::cli
