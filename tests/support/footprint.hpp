#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "support/waiting.hpp"

namespace weft::test {

/// What the process holds of the things that weft has to give back.
struct footprint {
  [[nodiscard]] static footprint now() {
    const auto entries_of = [](const char* folder) {
      return std::distance(std::filesystem::directory_iterator{folder}, {});
    };
    auto held = footprint{entries_of("/proc/self/fd"), entries_of("/proc/self/task")};
    auto maps = std::ifstream{"/proc/self/maps"};
    for (auto line = std::string{}; std::getline(maps, line);) {
      held.shared_mappings += line.find("memfd:weft") != std::string::npos ? 1 : 0;
    }
    return held;
  }

  /// Ends the test unless the process comes back to holding no more than this.
  void await_return(place where = place::current()) const {
    eventually(
        [this] {
          const auto later = now();
          return later.descriptors <= descriptors && later.threads <= threads &&
                 later.shared_mappings <= shared_mappings;
        },
        where);
  }

  std::ptrdiff_t descriptors = 0;
  std::ptrdiff_t threads = 0;
  std::ptrdiff_t shared_mappings = 0;
};

} // namespace weft::test
