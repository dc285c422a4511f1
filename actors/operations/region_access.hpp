#pragma once

#include <memory>

#include <boost/container/small_vector.hpp>

#include "actors/node_context.hpp"
#include "memreg/region_table.hpp"
#include "transport/protocol/session_host.hpp"

namespace weft::detail {

class domain_state;
class endpoint_state;

/// The ranges of a peer's put, get or atomic, all of them checked.
struct region_access {
  /// Fails with the error of the first range that the peer may not have, or with `would_block`
  /// while it is not known whether a grant is the peer's.
  [[nodiscard]] static result<region_access> check(endpoint_state& peer, const_bytes ranges,
                                                   rights needed);

  /// For a transfer that outlasts this turn: keeps the memory, and lets a revocation find it.
  [[nodiscard]] std::shared_ptr<claim> hold(endpoint_state& peer) const;

  scattered<mutable_bytes> bytes;
  boost::container::small_vector<std::shared_ptr<const permit>, 1> permits;
};

/// Takes a region or a grant out of its table. Then visits each shard in turn, where it ends the
/// transfers that still use it, and calls `done` on the caller's shard, or else the first. It waits
/// for no peer beyond a deadline.
[[nodiscard]] result<> revoke(domain_state& owner, std::uint64_t generation,
                              const completion& done);

} // namespace weft::detail
