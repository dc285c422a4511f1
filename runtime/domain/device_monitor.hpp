#pragma once

#include <memory>
#include <utility>

#include "runtime/queues/feed.hpp"
#include "transport/environment.hpp"

namespace weft::detail {

class domain_state;

/// What outlives each life of the actor that reads a domain's RDMA events.
class device_monitor {
public:
  device_monitor(std::unique_ptr<port_monitor> source, std::weak_ptr<domain_state> reader) noexcept
      : events{std::move(source)}, domain{std::move(reader)} {}

  std::unique_ptr<port_monitor> events;
  std::weak_ptr<domain_state> domain;
  mailbox<queue_closed> actor;
};

} // namespace weft::detail
