// What each card is. The sources are rdma-core's providers/ and Linux's drivers/infiniband/hw/.
// The times are estimates, and not measurements.
#include <cstdlib>
#include <stdexcept>

#include "support/card.hpp"

namespace weft::test::card {
namespace {

using namespace std::chrono_literals;

// Bits of ibv_port_attr::active_speed.
constexpr std::uint8_t lane_of_25 = 32;
constexpr std::uint8_t lane_of_50 = 64;
constexpr std::uint8_t lane_of_100 = 128;

/// mlx5 has all that weft uses. Its windows end at 2 GiB: set_bind_wr in the provider's qp.c.
profile connectx(bool is_infiniband) {
  return {.is_infiniband = is_infiniband,
          // A subnet manager with partitions gives the default one's limited membership first.
          .partitions = {0x7fff, 0x8001},
          .speed = lane_of_100,
          .max_elements = 30,
          .completion_vectors = 63,
          .pins_queues = true,
          .control_time = 200us};
}

/// bnxt_re's provider has no alloc_mw among the operations in its main.c, and inlines
/// BNXT_RE_MAX_INLINE_SIZE bytes. Older drivers turn remote access on for every queue pair.
profile broadcom() {
  return {.speed = lane_of_50,
          .windows = profile::windows_are::only_advertised,
          .max_inline_bytes = 96,
          .max_elements = 6,
          .completion_vectors = 8,
          .ignores_access_flags = true,
          .pins_queues = true,
          .control_time = 500us};
}

/// irdma_query_port gives the LID 1, and irdma_query_device no SRQ and no atomics for this
/// generation. It inlines IRDMA_MAX_INLINE_DATA_SIZE bytes.
profile e810() {
  return {.ethernet_lid = 1,
          .speed = lane_of_25,
          .windows = profile::windows_are::absent,
          .has_srq = false,
          .has_atomics = false,
          .max_inline_bytes = 101,
          .max_elements = 13,
          .completion_vectors = 8,
          .pins_queues = true,
          .control_time = 200us};
}

} // namespace

profile named(std::string_view name) {
  if (name == "connectx-roce" || name == "connectx-ib") {
    return connectx(name == "connectx-ib");
  }
  if (name == "broadcom") {
    return broadcom();
  }
  if (name == "e810") {
    return e810();
  }
  throw std::invalid_argument{"the cards are connectx-roce, connectx-ib, broadcom and e810"};
}

profile under_test() {
  const auto* name = std::getenv("WEFT_TEST_CARD"); // NOLINT(concurrency-mt-unsafe)
  return name == nullptr ? profile{} : named(name);
}

} // namespace weft::test::card
