#include "runtime/domain/nic_pool.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/exhaustion.hpp"
#include "base/fork.hpp"
#include "runtime/node/node_context.hpp"

namespace weft::detail {

result<std::shared_ptr<nic_allocation>> nic_pool::allocate(nic_request request) {
  using sharing = nic_request::sharing;
  const auto name = request.source->name();
  const auto is_rival = [&](const member& each) {
    return !each.dedicated && each.info.shard == request.shard && each.port_name == name;
  };
  const auto lock = std::scoped_lock{mutex_};
  const auto next_in_turn = std::ranges::find_if(members_, [&](const member& each) {
    return request.share != sharing::never && is_rival(each) &&
           each.state->source == request.source;
  });
  const bool can_share = next_in_turn != members_.end();
  auto chosen = result<member_list::iterator>{next_in_turn};
  // The keys that are left are for ports and shards that have no NIC at all.
  const bool sparing = request.share == sharing::rather_than_fail && keys_->is_scarce();
  if (!can_share ||
      (!sparing && std::cmp_less(std::ranges::count_if(members_, is_rival), limit_))) {
    chosen = build(request).or_else(
        [&](const error& /*why*/) { node_->metrics->count_rollback(rollback_step::nic); });
  }
  if (!chosen && can_share && request.share == sharing::rather_than_fail) {
    chosen = next_in_turn;
  }
  return chosen.map([&](member_list::iterator place) {
    auto made = make_process_owned<nic_allocation>(shared_from_this(), place,
                                                   std::move(request.domain_use));
    ++place->info.allocations;
    members_.splice(members_.end(), members_, place);
    return made;
  });
}

result<nic_pool::member_list::iterator> nic_pool::build(const nic_request& request) {
  // Each step is owned by `made`, and the last cannot fail, so a failure leaves nothing behind.
  auto made = member{std::make_shared<nic_state>(),
                     {.kind = request.source->kind(), .shard = request.shard},
                     request.source->name(),
                     request.share == nic_request::sharing::never,
                     {}};
  return keys_->take_reserved()
      .and_then([&](held_key key) {
        made.key = std::move(key);
        return set_up([&] { return request.source->open_nic(request.memory); });
      })
      .map([&](std::unique_ptr<link_source> links) {
        auto& state = *made.state;
        made.info.id = ++node_->nics_made;
        state.source = request.source;
        state.memory = request.memory;
        state.first_life = std::move(links);
        node_->actors->launch(
            made.state, fmt::format("nic-{}-{}-{}", request.domain, made.port_name, made.info.id),
            request.shard);

        ++node_->metrics->memory().nics;
        return members_.insert(members_.end(), std::move(made));
      });
}

void nic_pool::release(member_list::iterator place) {
  const auto whole = critical_section{};
  const auto lock = std::scoped_lock{mutex_};
  if (--place->info.allocations != 0) {
    return;
  }
  place->state->released = true;
  place->state->actor.send(nic_released{});
  members_.erase(place);
  if (node_ != nullptr) {
    --node_->metrics->memory().nics;
  }
}

void nic_pool::tell(const port& source, const port_event& event) {
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& each : members_) {
    if (each.state->source.get() == &source) {
      each.state->actor.send(port_changed{event});
    }
  }
}

void nic_pool::close() {
  const auto lock = std::scoped_lock{mutex_};
  node_ = nullptr;
  for (const auto& each : members_) {
    each.state->actor.close();
    each.state->first_life.reset();
    each.state->source.reset();
    each.state->memory = {};
  }
}

nic nic_allocation::wrap(std::shared_ptr<nic_allocation> allocation) noexcept {
  auto handle = nic{};
  handle.allocation_ = std::move(allocation);
  return handle;
}

nic_info nic_allocation::info() const {
  const auto lock = std::scoped_lock{pool_->mutex_};
  return place_->info;
}

} // namespace weft::detail
