#pragma once

#include <memory>

#include "actors/node_context.hpp"
#include "memreg/registration_cache.hpp"

// The two kinds of notifier queue that a runtime has actors for.

namespace weft::detail {

/// What is behind a weft::unmap_queue.
[[nodiscard]] result<std::shared_ptr<unmap_queue_state>> start_unmap_queue(node_context& node);

/// Its actor unpins an entry as soon as the host unmaps it, and not only at the next transfer.
/// Where there is no notifier, it is a cache that keeps nothing.
[[nodiscard]] std::shared_ptr<registration_cache> start_registration_cache(node_context& node);

} // namespace weft::detail
