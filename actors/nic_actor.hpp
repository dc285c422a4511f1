#pragma once

#include "actors/core/messages.hpp"

#include <memory>

namespace weft::detail {

/// The NIC actor owns what a NIC's links share, and lends links to endpoints. When it exits it
/// takes them all back, and their sessions resume on new ones.
[[nodiscard]] behaviour_factory<nic_interface> nic_behaviour(std::shared_ptr<nic_state> state);

} // namespace weft::detail
