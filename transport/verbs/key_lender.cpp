#include "transport/verbs/key_lender.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

// A registration for one key holds the shard. Past this size, the target serves the accesses
// instead.
constexpr std::size_t max_registered_bytes = std::size_t{64} << 20U;

} // namespace

void key_lender::take_request(const remote_range& wanted) {
  const auto refusal = key_grant{key_name::of(wanted)};
  auto region = loans_.size() < 2 * max_lent_keys ? session_->target().lend(wanted)
                                                  : fail(errc::limit_reached);
  if (!region) {
    return lane_->queue(packet_kind::key_grant, refusal);
  }
  if (loans_.size() - recalled_ >= max_lent_keys) {
    recall(*std::ranges::find(loans_, never, &loan::due));
  }
  if (!open_on_every_rail(loans_.emplace_back(loan{std::move(*region), refusal}))) {
    loans_.pop_back();
    lane_->queue(packet_kind::key_grant, refusal);
  } else if (!binding()) {
    announce_newest();
  }
}

bool key_lender::open_on_every_rail(loan& made) {
  const auto& basis = *made.region.basis;
  const auto bytes = basis.bytes.from(0).front();
  if (bytes.size() != basis.bytes.size()) {
    return false; // A key opens one range, so the target serves a grant over several.
  }
  auto& grant = made.grant;
  auto flags = std::array<unsigned, max_rails>{};
  auto granted = basis.named.access;
  auto atomics_placed = !includes(granted, rights::nic_atomic);
  for (std::size_t rail = 0; rail < rails_->size(); ++rail) {
    auto& owner = (*rails_)[rail]->owner();
    flags[rail] = access_flags_of(granted);
    if (!atomics_placed && owner.limits().atomic_cap != IBV_ATOMIC_NONE &&
        memory_.regions->does_atomics(basis.region, owner)) {
      atomics_placed = true;
      flags[rail] |= IBV_ACCESS_REMOTE_ATOMIC;
      grant.atomics_rail = static_cast<std::uint32_t>(rail);
    }
    if (flags[rail] == 0 || bytes.empty()) {
      continue;
    }
    auto& opened = made.openings[rail];
    if (auto whole = basis.named.generation == basis.region
                         ? memory_.regions->pin_of(basis.region, owner)
                         : nullptr;
        whole && (flags[rail] & ~device::remote_access_of(*whole)) == 0) {
      grant.keys[rail] = device::region_of(*whole).rkey;
      opened.pinned = std::move(whole);
      continue;
    }
    opened.pinned =
        owner.can_bind(bytes.size()) ? memory_.regions->find_pin(owner, bytes, false) : nullptr;
    opened.window = opened.pinned ? owner.allocate_window() : nullptr;
    if (!opened.window) {
      const auto local =
          flags[rail] == IBV_ACCESS_REMOTE_READ ? 0U : unsigned{IBV_ACCESS_LOCAL_WRITE};
      opened.own = bytes.size() <= max_registered_bytes
                       ? owner.register_memory(bytes, flags[rail] | local).value_or(nullptr)
                       : nullptr;
      if (!opened.own) {
        return false;
      }
      grant.keys[rail] = opened.own->rkey;
    }
  }
  // Only now that nothing can fail, since a bind cannot be taken back from its queue.
  for (std::size_t rail = 0; rail < rails_->size(); ++rail) {
    if (auto& opened = made.openings[rail]; opened.window) {
      grant.keys[rail] = (*rails_)[rail]->bind(*opened.window, device::region_of(*opened.pinned),
                                               bytes, flags[rail], {work::owner::lender});
      ++binds_open_;
    }
  }
  grant.first = basis.named.address;
  grant.length = basis.bytes.size();
  grant.address = address_range::of(bytes).begin;
  grant.access = static_cast<std::uint32_t>(granted) &
                 ~(atomics_placed ? 0U : static_cast<std::uint32_t>(rights::nic_atomic));
  return grant.access != 0;
}

void key_lender::finish_bind() {
  if (--binds_open_ == 0) {
    announce_newest();
  }
}

void key_lender::announce_newest() {
  lane_->queue(packet_kind::key_grant, loans_.back().grant);
  if (loans_.back().region.guard->is_recalled()) {
    recall(loans_.back());
  }
}

void key_lender::take_back() {
  for (auto& each : loans_) {
    if (each.region.guard->is_recalled() && !(binding() && &each == &loans_.back())) {
      recall(each);
    }
  }
  std::ignore = check_recalls();
}

void key_lender::recall(loan& lent) {
  if (lent.due == never) {
    lent.due = after(clock_->now(), patience_);
    ++recalled_;
    lane_->queue(packet_kind::key_recall, lent.grant.name);
    clock_->wake_by(lent.due);
  }
}

bool key_lender::take_return(const key_name& name) {
  const auto found = std::ranges::find_if(
      loans_, [&](const loan& each) { return each.due != never && each.grant.name == name; });
  if (found == loans_.end()) {
    return false;
  }
  --recalled_;
  // Closing a key is a slow command, and the peer's other returns wait behind it meanwhile.
  const auto began = std::chrono::steady_clock::now();
  loans_.erase(found);
  const auto spent = std::chrono::steady_clock::now() - began;
  for (auto& each : loans_) {
    each.due = each.due == never ? never : each.due + spent;
  }
  return true;
}

result<> key_lender::check_recalls() {
  if (recalled_ == 0) {
    return {};
  }
  const auto due = std::ranges::min_element(loans_, {}, &loan::due)->due;
  if (due <= clock_->now()) {
    return fail(errc::link_lost, "the peer did not give back its key to memory that was revoked");
  }
  clock_->wake_by(due);
  return {};
}

void key_lender::close_windows() noexcept {
  for (auto& each : loans_) {
    for (auto& opened : each.openings) {
      opened.window.reset();
    }
  }
}

} // namespace weft::detail
