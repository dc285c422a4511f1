#pragma once

#include <memory>

#include <weft/error.hpp>

namespace weft::detail {

class endpoint_state;

/// Puts the endpoint on the roster, and has its shard's endpoint supervisor run an actor for it.
/// Fails if the runtime is shutting down. Any thread.
[[nodiscard]] result<> start_endpoint(const std::shared_ptr<endpoint_state>& state);

} // namespace weft::detail
