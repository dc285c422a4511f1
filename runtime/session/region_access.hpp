#pragma once

#include <memory>

#include <boost/container/small_vector.hpp>

#include "memreg/region_cache.hpp"
#include "runtime/node/node_context.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

class domain_state;
class endpoint_state;
struct shard_context;

/// The ranges of a peer's put, get or atomic, all of them checked.
struct region_access {
  /// Fails with the error of the first range that the peer may not have, or with `would_block`
  /// while it is not known whether a grant is the peer's.
  [[nodiscard]] static result<region_access> check(endpoint_state& peer, const_bytes ranges,
                                                   rights needed);

  /// For a transfer that outlasts this turn: keeps the memory, and lets a revocation find it.
  [[nodiscard]] std::shared_ptr<in_flight_reference> hold(endpoint_state& peer) const;

  scattered<mutable_bytes> bytes;
  /// In the shard's region_cache, so valid for this turn only.
  boost::container::small_vector<const std::shared_ptr<const region_entry>*, 1> entries;
};

/// Takes a region or a grant out of its table. Then visits each shard in turn, where it ends the
/// transfers that still use it, and calls `done` on the caller's shard, or else the first. It waits
/// for no peer beyond a deadline.
[[nodiscard]] result<> revoke(const std::shared_ptr<domain_state>& domain, std::uint64_t generation,
                              const completion& done);

/// Has `shard` revoke a grant at that time, unless it is revoked sooner.
void revoke_at(time_point expiry, const std::shared_ptr<domain_state>& domain,
               std::uint64_t generation, const shard_context& shard);

} // namespace weft::detail
