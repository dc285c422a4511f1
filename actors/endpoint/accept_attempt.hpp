#pragma once

#include <memory>

#include "actors/endpoint/attempt.hpp"

namespace weft::detail {

/// Welcomes a request, and answers proposals until the dialler commits to one. It declines
/// `excluded` for now.
[[nodiscard]] std::unique_ptr<attempt> make_accept_attempt(attempt_context context,
                                                           incoming_connection incoming,
                                                           transport excluded);

} // namespace weft::detail
