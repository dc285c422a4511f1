#pragma once

#include <memory>

#include "actors/messages.hpp"

namespace weft::detail {

/// An endpoint's order for a link. It is answered exactly once, even if a dead NIC actor's mailbox
/// is discarded with the order in it.
class link_order {
public:
  link_order(link_request request, actor_ref<endpoint_interface> customer, attempt_id attempt)
      : request_{std::move(request)}, customer_{std::move(customer)}, attempt_{attempt} {}
  link_order(const link_order&) = delete;
  link_order& operator=(const link_order&) = delete;
  ~link_order();

  /// Gives the loan under which the link was lent, if there is one.
  std::shared_ptr<nic_loan> fill(nic& source);

private:
  void answer(result<lent_setup> opened);

  link_request request_;
  actor_ref<endpoint_interface> customer_; ///< Null once answered.
  attempt_id attempt_;
};

/// One allocation of a port: to a domain, on a shard. It outlives its actors.
struct nic_allocation {
  std::shared_ptr<port> source;
  actor_slot<nic_interface> actor{};
};

/// The NIC actor owns what an allocation's links share, and lends links to endpoints. When it
/// exits it takes them all back, and their sessions resume on new ones.
[[nodiscard]] behaviour_factory<nic_interface> nic_behaviour(
    std::shared_ptr<nic_allocation> allocation);

} // namespace weft::detail
