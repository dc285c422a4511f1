// For the tests of what not every device has.
#pragma once

#include <algorithm>
#include <string>

#include <boost/test/unit_test.hpp>

#include <weft/transport.hpp>

namespace weft::test {

/// `feature` is "memory windows", "shared receive queues" or "atomics".
[[nodiscard]] inline bool ports_have(const std::string& feature) {
  return std::ranges::none_of(probe_transports()[1].ports, [&](const port_report& port) {
    return std::ranges::any_of(
        port.notes, [&](const std::string& note) { return note.starts_with("no " + feature); });
  });
}

/// Skips a test on a device without the feature.
[[nodiscard]] inline auto needs(const char* feature) {
  return boost::unit_test::precondition(
      [feature](boost::unit_test::test_unit_id /*test*/) { return ports_have(feature); });
}

} // namespace weft::test
