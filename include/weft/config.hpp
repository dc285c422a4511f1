// Fills runtime_options from outside the program. Each function changes only the options that its
// source names, and after an error none. docs/configuration.md lists the keys.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <weft/error.hpp>
#include <weft/options.hpp>

namespace weft {

/// Reads a TOML file of at most 1 MiB. A relative path in it counts from the file's own folder.
[[nodiscard]] result<> read_config_file(runtime_options& options, const std::string& path);

/// Reads the variables that begin with `WEFT_CFG_`. Nothing else in weft looks at the environment.
[[nodiscard]] result<> read_config_environment(runtime_options& options);

/// Sets one key from text, as in `set_option(options, "session_timeout", "10s")`.
[[nodiscard]] result<> set_option(runtime_options& options, std::string_view key,
                                  std::string_view text);

/// Reads `8`, `4KiB`, `1MiB` or `1GiB`.
[[nodiscard]] result<std::size_t> parse_size(std::string_view text);

} // namespace weft
