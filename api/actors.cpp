#include "api/runtime_core.hpp"

#include <weft/actors.hpp>

namespace weft {

result<runtime> start_runtime(caf::actor_system& system, const runtime_options& options) {
  return detail::runtime_core::start(options, nullptr, &system);
}

} // namespace weft
