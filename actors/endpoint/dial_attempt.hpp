#pragma once

#include <memory>
#include <vector>

#include "actors/endpoint/attempt.hpp"

namespace weft::detail {

struct dial_plan {
  std::vector<transport> candidates;   ///< To propose, best first.
  bool upgrade = false;                ///< The session has a link, and these are the better ones.
  std::size_t rotation = 0;            ///< Which of a name's addresses to try first.
  transport current = transport::none; ///< As a candidate, it is better only with more rails.
  std::size_t current_rails = 0;
};

/// Races the target's known addresses, greets, asks for the session, and proposes transports until
/// one works. It begins at its first on_ready().
[[nodiscard]] std::unique_ptr<attempt> make_dial_attempt(attempt_context context,
                                                         const dial_target& target, dial_plan plan);

} // namespace weft::detail
