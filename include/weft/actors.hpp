#pragma once

#include <caf/fwd.hpp>

#include <weft/runtime.hpp>

// For hosts that use CAF themselves. No other header of weft's needs CAF's.

namespace weft {

/// Starts a runtime whose actors live in `system`, which must outlive it. They still run on weft's
/// shards and not on the system's scheduler.
[[nodiscard]] result<runtime> start_runtime(caf::actor_system& system,
                                            const runtime_options& options = {});

} // namespace weft
