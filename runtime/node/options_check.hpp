#pragma once

#include <weft/options.hpp>

namespace weft::detail {

/// The options with their defaults filled in, or an error that names the field and what it allows.
[[nodiscard]] result<runtime_options> checked(runtime_options options);

[[nodiscard]] result<> check(const domain_options& options);
/// What `field` allows, if its value is not that; otherwise empty.
[[nodiscard]] std::string_view broken_rule(const runtime_options& options, std::string_view field);

} // namespace weft::detail
