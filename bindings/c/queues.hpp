#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "../common/inbox.hpp"
#include "../common/quota.hpp"
#include "entries.hpp"

namespace weft::detail::c {

/// What is behind a weft_queue. Handlers and operations share it, so it may outlast the handle.
struct queue_state {
  queue_state(foreign::sleeper waiting, std::size_t capacity) : completions{capacity} {
    entries.wait_with(std::move(waiting));
  }

  foreign::inbox<std::unique_ptr<entry>> entries;
  foreign::quota completions;
  foreign::quota events{foreign::max_waiting_notices};
};

} // namespace weft::detail::c
