#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <weft/error.hpp>

namespace weft::detail {

/// The whole of a file, which may be a pipe. `role` names it in errors, as in "the key file".
[[nodiscard]] result<std::string> read_small_file(std::string_view role, const std::string& path,
                                                  std::size_t max_kibibytes);

} // namespace weft::detail
