#pragma once

#include <memory>

#include "actors/endpoint/attempt.hpp"

namespace weft::detail {

struct incoming_connection;

/// Welcomes a request, and answers proposals until the dialler commits to one. It declines
/// `shunned` for now.
[[nodiscard]] std::unique_ptr<attempt> make_accept_attempt(attempt_context context,
                                                           incoming_connection incoming,
                                                           transport shunned);

} // namespace weft::detail
