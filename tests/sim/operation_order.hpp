#pragma once

#include "sim/ledger.hpp"

namespace weft::sim {

/// Checks, once a run is over, that the calls, atomics and messages for receives of each endpoint
/// took effect in the order of its queue, whichever threads and styles started them.
void check_operation_order(ledger& books);

} // namespace weft::sim
