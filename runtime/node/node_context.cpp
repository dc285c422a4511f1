#include "runtime/node/node_context.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace weft::detail {

result<> node_context::check_shard(std::size_t index) const {
  if (index >= shards.size()) {
    return fail(errc::invalid_argument,
                fmt::format("there is no shard {}: the runtime has {}", index, shards.size()));
  }
  return {};
}

const shard_context& node_context::callers_shard() const noexcept {
  const shard_context* found = nullptr;
  for (const auto& shard : shards) {
    if (shard.loop->owner().is_shards_thread() && (found == nullptr || shard.loop->is_current())) {
      found = &shard;
    }
  }
  return found != nullptr ? *found : shards.front();
}

result<> node_context::check_may_block() const {
  // Nobody takes over a `host_turned` shard from its thread.
  auto& owner = callers_shard().loop->owner();
  const bool is_needed =
      options.threads == threading::host_turned ? owner.is_shards_thread() : owner.is_this_thread();
  return is_needed ? fail(errc::would_deadlock) : result<>{};
}

void node_context::note_dropped(shard_counters& counters, const stream& connection,
                                const error& why) {
  counters.dropped_connections.add();
  auto cause = std::optional<refusal_cause>{};
  switch (why.code()) {
    case errc::authentication_failed: cause = refusal_cause::authentication; break;
    case errc::refused: cause = refusal_cause::host; break;
    case errc::limit_reached: cause = refusal_cause::limit; break;
    case errc::incompatible_peer: cause = refusal_cause::incompatible; break;
    default: break;
  }
  if (cause) {
    counters.refused_peers[*cause].add();
  }
  const auto describe = [&] {
    const auto from = connection.remote(); // A socket that was reset no longer tells.
    return fmt::format("{} a connection{}: {}", cause ? "refused" : "dropped",
                       from.port != 0 ? " from " + to_string(from) : "", why.message());
  };
  if (cause == refusal_cause::authentication) {
    metrics->refused_peers().note({why.code(), describe()});
  }
  log.write(cause ? log_level::warning : log_level::debug, describe);
}

void node_context::note_blocked(std::size_t shard, host_code last, duration length) {
  auto& counters = metrics->shard(shard);
  counters.blocks.add();
  counters.blocked_ns.add(static_cast<std::uint64_t>(length.count()));
  log.write(log_level::warning, [&] {
    const auto culprit =
        last.what == host_code::kind::callback
            ? std::string{"a callback"}
            : fmt::format("the handler of {} {}",
                          last.what == host_code::kind::call_handler ? "call" : "message",
                          static_cast<unsigned>(last.id));
    return fmt::format(
        "the host's code blocked shard {} for {} ms, ending with {}; run such work on an executor",
        shard, length / std::chrono::milliseconds{1}, culprit);
  });
}

void node_context::close_at_the_end(const std::shared_ptr<closable>& added) {
  const auto lock = std::scoped_lock{mutex_};
  if (waitables_.size() == waitables_.capacity()) {
    std::erase_if(waitables_, [](const auto& each) { return each.expired(); });
    waitables_.reserve(2 * waitables_.size());
  }
  waitables_.push_back(added);
}

void node_context::close_waitables() {
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& each : std::exchange(waitables_, {})) {
    if (const auto alive = each.lock()) {
      alive->close();
    }
  }
}

} // namespace weft::detail
