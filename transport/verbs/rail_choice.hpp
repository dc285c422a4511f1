// Which of a node's ports become a link's rails.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "transport/link.hpp"
#include "transport/verbs/queue_groups.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::detail {

/// A port that could be a rail.
struct rail_candidate {
  std::shared_ptr<queue_groups> groups;
  route way;
  std::shared_ptr<void> loan;
};

/// For the dialler: leaves at most max_rails, in the order in which to use them. Those that surely
/// lead to the peer are kept first. Then the faster count, and then those near this thread.
void keep_best_rails(std::vector<rail_candidate>& candidates);

using offered_rails = std::array<std::optional<queue_pair_description>, max_rails>;

struct paired_rails {
  std::array<std::optional<rail_candidate>, max_rails> rails{};
  /// None of these is known to work, and an InfiniBand pair that was left out has never been tried.
  bool has_others = false;
};

/// For the acceptor: a port for each of the dialler's that one reaches. The pairs with the best
/// routes are made first, and of equals those that have worked before. Fails if there is no pair.
[[nodiscard]] result<paired_rails> pair_rails(const std::vector<rail_candidate>& candidates,
                                              const offered_rails& offered);

} // namespace weft::detail
