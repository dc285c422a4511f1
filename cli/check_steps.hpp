#pragma once

#include <functional>
#include <string>

#include <weft/options.hpp>

#include "reports.hpp"

namespace weft::cli {

/// Runs each step of `weft check` on one path, against the benchmark server at `address`, and tells
/// `done` of each. It stops at a path that gives no link.
void run_check_steps(const runtime_options& options, const std::string& address,
                     const check_path& path, const std::function<void(check_step)>& done);

} // namespace weft::cli
