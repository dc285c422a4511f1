#include "transport/verbs/rail_choice.hpp"

#include <sched.h>

#include <algorithm>
#include <functional>
#include <tuple>

namespace weft::detail {

void keep_best_rails(std::vector<rail_candidate>& candidates) {
  auto here = 0U;
  ::getcpu(nullptr, &here);
  std::ranges::stable_sort(candidates, std::greater{}, [here](const rail_candidate& each) {
    return std::tuple{each.way.is_sure, each.way.speed_gbps,
                      each.groups->owner().numa_node() == here};
  });
  candidates.resize(std::min(candidates.size(), max_rails));
  std::ranges::stable_sort(candidates, std::greater{},
                           [](const rail_candidate& each) { return each.way.speed_gbps; });
}

result<paired_rails> pair_rails(const std::vector<rail_candidate>& candidates,
                                const offered_rails& offered) {
  struct pairing {
    std::size_t rail;
    std::size_t candidate;
    route way;
    int record;
  };
  auto pairings = std::vector<pairing>{};
  auto why = error{errc::unreachable, "the two sides have no RDMA ports that reach each other"};
  for (std::size_t rail = 0; rail < max_rails; ++rail) {
    for (std::size_t index = 0; offered[rail] && index < candidates.size(); ++index) {
      const auto& far = *offered[rail];
      const auto& owner = candidates[index].groups->owner();
      const auto port = candidates[index].way.port;
      if (const auto way =
              route::to(owner, port, far.address, far.link_layer == IBV_LINK_LAYER_ETHERNET)) {
        pairings.push_back({rail, index, *way, owner.record_with(port, far.address.global_id)});
      } else if (why.code() == errc::unreachable) {
        why = way.error(); // A reason that may pass is kept over one that will not.
      }
    }
  }
  std::ranges::stable_sort(pairings, std::greater{}, [](const pairing& each) {
    return std::tuple{each.way.fit, each.record, each.way.speed_gbps};
  });
  auto paired = paired_rails{};
  auto taken = std::vector<bool>(candidates.size());
  auto is_proven = false;
  for (const auto& each : pairings) {
    if (!paired.rails[each.rail] && !taken[each.candidate]) {
      taken[each.candidate] = true;
      paired.rails[each.rail].emplace(candidates[each.candidate]).way = each.way;
      is_proven = is_proven || each.record > 0;
    } else if (each.record == 0 && each.way.attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
      paired.has_others = true;
    }
  }
  paired.has_others = paired.has_others && !is_proven;
  return pairings.empty() ? failure{why} : result<paired_rails>{std::move(paired)};
}

} // namespace weft::detail
