#pragma once

#include "actors/queues/feeding_actor.hpp"

namespace weft::detail {

/// The actor of a completion queue. Entries reach the queue through a ring for each shard, so the
/// actor is woken only when the queue stops being empty or a batch comes back.
class completion_queue_actor final : public feeding_actor<full_entry> {
public:
  using feeding_actor::feeding_actor;
};

} // namespace weft::detail
