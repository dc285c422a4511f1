#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "runtime/shard/mailbox.hpp"
#include "transport/link.hpp"

namespace weft::detail {

/// Held for as long as a link, or its set-up, is in use. The NIC actor revokes it if it exits.
struct nic_loan {
  std::function<void()> revoke;
};

struct lent_setup {
  std::unique_ptr<link_setup> setup;
  std::shared_ptr<nic_loan> loan;
};

// What a NIC's actor takes.

/// Asks for one side's half of a link. It waits while the actor is being restarted.
struct open_link {
  link_request request;
  std::function<void(result<lent_setup>)> respond;
  std::function<void()> on_revoked;
};

struct port_changed {
  port_event event;
};

/// Its last allocation has gone.
struct nic_released {};

/// A NIC: one domain's use of a port on one shard. This is what outlives each life of its actor.
struct nic_state {
  std::shared_ptr<port> source;
  domain_memory memory;

  /// Opened with the NIC, so that a failure reaches the caller. Later lives open their own.
  std::unique_ptr<link_source> first_life;
  mailbox<open_link, port_changed, nic_released> actor;
  std::atomic<bool> released{false}; ///< So that a new life does not open the port just to exit.
};

} // namespace weft::detail
