#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "api/runtime_core.hpp"
#include "support/waiting.hpp"

namespace weft::test {

/// Kills the first actor whose path contains `part`, once it is running, and gives the path.
inline std::string kill_actor(const runtime& owner, std::string_view part,
                              place where = place::current()) {
  auto path = std::string{};
  eventually(
      [&] {
        const auto actors = owner.actors();
        const auto found = std::ranges::find_if(actors, [&](const actor_report& actor) {
          return actor.path.find(part) != std::string::npos;
        });
        path = found != actors.end() && found->status == actor_status::running ? found->path : "";
        return !path.empty() && detail::runtime_core::of(owner).actors().supervision().kill(path);
      },
      where);
  return path;
}

} // namespace weft::test
