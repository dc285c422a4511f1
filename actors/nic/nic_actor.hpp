#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "actors/messages.hpp"
#include "memreg/key_space.hpp"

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
  std::shared_ptr<nic_loan> fill(link_source& source);

private:
  void answer(result<lent_setup> opened);

  link_request request_;
  actor_ref<endpoint_interface> customer_; ///< Null once answered.
  attempt_id attempt_;
};

/// A NIC: one domain's use of a port on one shard. This is what outlives each life of its actor.
struct nic_state {
  /// Shard thread only. An order waits while the actor has yet to start.
  void place(std::shared_ptr<link_order> order);

  std::shared_ptr<port> source;
  domain_memory memory;

  /// Opened with the NIC, so that a failure reaches the caller. Later lives open their own.
  std::unique_ptr<link_source> first_life;

  bool serving = false;
  std::vector<std::shared_ptr<link_order>> waiting;
  actor_slot<nic_interface> actor;
  std::atomic<bool> released{false}; ///< Set before nic_released is sent, which may be lost.
};

/// The NIC actor owns what a NIC's links share, and lends links to endpoints. When it exits it
/// takes them all back, and their sessions resume on new ones.
[[nodiscard]] behaviour_factory<nic_interface> nic_behaviour(std::shared_ptr<nic_state> state);

} // namespace weft::detail
