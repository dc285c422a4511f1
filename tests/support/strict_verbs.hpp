#pragma once

#include <cstddef>
#include <string>
#include <vector>

// Soft-RoCE accepts much that a card refuses or breaks on. This layer lies between weft and
// libibverbs and holds every call to the sizes that weft asked for:
//
// - A send holds its slot until it, or a later one, has been polled as complete.
// - A receive queue holds no more than its size.
// - A completion queue has room for all that is outstanding, unsignalled sends too, since an error
//   flushes them.
// - No element is empty, and no message is longer than the port or inlining allows.
// - No send finds the receiver unready.
//
// A violation that no test has taken fails the program at its end.

namespace weft::test::strict_verbs {

[[nodiscard]] std::vector<std::string> take_violations();

/// The next RDMA write or read goes with a wrong key, as if the peer's NIC had lost the right one.
void spoil_next_key();

struct census {
  std::size_t connected_pairs = 0;
  std::size_t datagram_pairs = 0;
  std::size_t receives_posted = 0;        ///< To the queues of those.
  std::size_t most_sends_outstanding = 0; ///< On one queue pair, ever.
  std::size_t most_bytes_outstanding = 0; ///< Likewise.
  // The rest are totals since the program began.
  std::size_t posts = 0;
  std::size_t requests = 0;
  std::size_t signalled = 0;
  std::size_t inlined = 0;
};

[[nodiscard]] census take_census();

} // namespace weft::test::strict_verbs
