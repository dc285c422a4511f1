#pragma once

#include "actors/core/actor.hpp"
#include "runtime/domain/nic_state.hpp"
#include "runtime/endpoint/endpoint_messages.hpp"
#include "runtime/node/listener_set.hpp"
#include "runtime/queues/feed.hpp"

#include <weft/domain.hpp>
#include <weft/unmap_queue.hpp>

#include <memory>

namespace weft::detail {

// Every actor's interface. The messages that the runtime sends are declared beside their mailboxes,
// and those that only actors send are here. CAF copies messages, so what cannot be copied is behind
// a shared_ptr.

struct tree_node;

struct child_added {
  std::shared_ptr<tree_node> child;
};

struct child_started {
  std::shared_ptr<tree_node> child;
};

struct child_exited {
  std::shared_ptr<tree_node> child;
  error reason;
};

/// A NIC's actor sends this to itself, so that it answers the requests before it and then exits.
struct port_unusable {
  error why;
};

struct address_resolved {
  resolution addresses;
};

/// A NIC's answer to open_link.
struct link_opened {
  attempt_id attempt;
  std::shared_ptr<result<lent_setup>> opened;
};

/// The NIC's actor has exited, and has taken back the link that it lent.
struct link_revoked {
  attempt_id attempt;
};

using supervisor_interface = signatures<child_added, child_started, child_exited>;

using acceptor_interface = signatures<listeners_changed>;

using nic_interface = signatures<open_link, port_changed, nic_released, port_unusable>;

using endpoint_interface =
    signatures<connection_offered, close_requested, link_failed, operation_cancelled,
               message_matched, receive_cancelled, address_resolved, link_opened, link_revoked,
               work_submitted, delivery_changed, session_changed, dial_allowed, link_drop_requested,
               port_gained, timeouts_changed>;

/// Of a queue that pushes batches of `Item` to a subscriber.
template <class Item>
using queue_interface = signatures<subscriber_set<Item>, batch_released, items_ready, queue_closed>;

using completion_queue_interface = queue_interface<full_entry>;
using notifier_queue_interface = queue_interface<unmap_event>;

using monitor_interface = signatures<queue_closed>;

} // namespace weft::detail
