#pragma once

#include <cstdint>
#include <memory>

#include "actors/actor.hpp"
#include "transport/link.hpp"

// Every actor's interface. CAF copies messages, so what cannot be copied is behind a shared_ptr.

namespace weft::detail {

class link_order;
struct tree_node;

/// Numbers an endpoint's tries for a link, so that a late reply cannot touch a newer one.
enum class attempt_id : std::uint64_t {};

/// Held for as long as a link, or its set-up, is in use. The NIC actor revokes it if it exits.
struct nic_loan {
  std::function<void()> revoke;
};

struct lent_setup {
  std::unique_ptr<link_setup> setup;
  std::shared_ptr<nic_loan> loan;
};

// clang-format off
struct child_added { std::shared_ptr<tree_node> child; };
struct child_started { std::shared_ptr<tree_node> child; };
struct child_exited { std::shared_ptr<tree_node> child; error reason; };

struct listeners_changed {};

struct open_link { std::shared_ptr<link_order> order; };
struct nic_released {};
struct port_changed { port_event event; };

struct queue_changed {};

struct work_submitted {};
struct operation_cancelled {};
struct delivery_changed {};
struct close_requested {};
struct turn_came {};
struct connection_offered {};
struct address_resolved { resolution addresses; };
struct link_opened { attempt_id attempt; std::shared_ptr<result<lent_setup>> opened; };
struct link_revoked { attempt_id attempt; };
struct link_drop_requested {};
struct link_down {};
struct session_changed {};
struct port_gained {};
// clang-format on

using supervisor_interface = signatures<child_added, child_started, child_exited>;

using acceptor_interface = signatures<listeners_changed>;

using nic_interface = signatures<open_link, nic_released, port_changed>;

/// Of notifier queues, completion queues, inboxes and device events.
using queue_interface = signatures<queue_changed>;

using endpoint_interface =
    signatures<work_submitted, operation_cancelled, delivery_changed, close_requested, turn_came,
               connection_offered, address_resolved, link_opened, link_revoked, link_drop_requested,
               link_down, session_changed, port_gained>;

} // namespace weft::detail
