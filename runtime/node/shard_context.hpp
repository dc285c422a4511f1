#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include "metrics/counters.hpp"
#include "runtime/admission/dial_window.hpp"
#include "runtime/admission/key_exchange_pacer.hpp"
#include "runtime/shard/host_timers.hpp"
#include "runtime/shard/shard_driver.hpp"

namespace weft::detail {

class region_reference;

/// What is behind a weft::shard.
struct shard_context {
  std::size_t index = 0;
  std::shared_ptr<event_loop> loop;
  std::shared_ptr<shard_driver> driver;
  shard_counters* counters = nullptr;
  std::unique_ptr<host_timers> timers{};

  // For the shard's owner.
  std::unique_ptr<key_exchange_pacer> key_exchanges{};
  std::unique_ptr<dial_window> dials{};
  /// The large transfers that use a region, for a revocation to find.
  std::unique_ptr<std::list<region_reference*>> references =
      std::make_unique<std::list<region_reference*>>();
};

} // namespace weft::detail
