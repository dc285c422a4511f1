#pragma once

#include <functional>
#include <memory>
#include <string>

#include "actors/supervision/tree.hpp"
#include "caf_versions.hpp"

namespace weft::detail {

/// An actor of the host's, as a child in the supervision tree.
struct hosted_child {
  child_spec spec;
  caf::strong_actor_ptr handle; ///< Stands for each of its lives, and exits when `spec` is gone.
};

[[nodiscard]] hosted_child make_hosted_child(caf::actor_system& system,
                                             std::shared_ptr<event_loop> loop,
                                             std::function<caf::strong_actor_ptr()> spawn);

} // namespace weft::detail
