#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/interface.hpp"

namespace weft::detail {

class completion_queue_state;
class device_monitor;
class endpoint_state;
struct nic_state;
class registration_cache;
class subscription_queue_base;
class unmap_queue_state;

/// Has a supervisor run an actor for a piece of state. The supervisor holds the state and lends it
/// to each life of the actor. Call it from an actor, or while the runtime's gate is open.
class actor_launcher : public interface {
public:
  virtual void launch(const std::shared_ptr<endpoint_state>& endpoint) = 0;
  virtual void launch(const std::shared_ptr<nic_state>& nic, const std::string& name,
                      std::size_t shard) = 0;
  virtual void launch(const std::shared_ptr<completion_queue_state>& queue, std::size_t shard) = 0;
  virtual void launch(const std::shared_ptr<unmap_queue_state>& queue) = 0;
  virtual void launch(const std::shared_ptr<registration_cache>& cache) = 0;
  virtual void launch(const std::shared_ptr<subscription_queue_base>& queue) = 0;
  virtual void launch(const std::shared_ptr<device_monitor>& monitor) = 0;
};

} // namespace weft::detail
