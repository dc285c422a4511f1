#pragma once

#include <tl/expected.hpp>

#include "commands.hpp"

namespace weft::cli {

enum class exit_status : int { success = 0, failure = 1, wrong_usage = 2 };

/// Gives the command to run. If there is none, help or a complaint has been printed, and it gives
/// the status to exit with.
[[nodiscard]] tl::expected<command, exit_status> parse_command_line(int argc, char** argv);

} // namespace weft::cli
